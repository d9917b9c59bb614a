"""The manual and `--help` agree on the commands and their options."""

import contextlib
import functools
import io
import re

import pytest

from envbuild.cli.main import main
from tests.docs.pages import DOCS, PAGES, code_blocks, page_name

# `envbuild` where a shell would start a command, or after a launcher such as srun.
INVOCATION = re.compile(r"(?:^ *(?:- |\$ |srun .*? )?|run: |\$\(|&& |\| )envbuild +(.*)", re.M)


@functools.cache
def help_text(*command):
    with contextlib.redirect_stdout(io.StringIO()) as output:
        assert main([*command, "--help"]) == 0
    return output.getvalue()


def commands():
    return re.findall(r"^  ([a-z][\w-]*)  ", help_text(), re.M)


def options(*command):
    rows = re.findall(r"^  (-\S.*?)(?:  |$)", help_text(*command), re.M)
    return set(re.findall(r"(?<!\S)--?[A-Za-z][\w-]*", " ".join(rows)))


def command_lines(text):
    """The words after each `envbuild` in a code block, up to the end of its own arguments."""
    for block in code_blocks(text):
        # A line goes on after a backslash or, in YAML, where the next starts with an option.
        joined = re.sub(r"\\\n|\n +(?=--\w)", " ", block)
        for line in INVOCATION.findall(joined):
            unquoted = re.sub(r"'[^']*'|\"[^\"]*\"", "TEXT", line)
            yield re.split(r" -- | #|[|;>)]|&&", unquoted)[0].split()


def unknown_words(words):
    """The command or options in a command line that envbuild does not have."""
    used = [word.partition("=")[0] for word in words if re.match(r"--?[A-Za-z]", word)]
    command = [word for word in words if word in commands()][:1]
    if not words[0].startswith("-") and command != words[:1]:
        return words[:1]
    return [option for option in used if option not in options(*command)]


@pytest.fixture(scope="module")
def reference():
    return "\n".join(page.read_text() for page in (DOCS / "reference").glob("*.md"))


def test_the_reference_names_every_command(reference):
    assert {"lock", "completion"} <= set(commands())
    assert [
        name for name in commands() if not re.search(rf"`(envbuild )?{name}[ `]", reference)
    ] == []


def test_the_reference_names_every_long_option(reference):
    offered = options().union(*map(options, commands()))
    assert {"--version", "--quiet", "--accept-license"} <= offered
    named = set(re.findall(r"--[\w-]+", reference))
    assert {option for option in offered if option.startswith("--")} - named == set()


@pytest.mark.parametrize("page", PAGES, ids=page_name)
def test_examples_use_real_commands_and_options(page):
    assert [word for line in command_lines(page.read_text()) for word in unknown_words(line)] == []


@pytest.mark.parametrize(
    ("block", "unknown"),
    [
        ("```sh\nenvbuild lokc demo\n```", ["lokc"]),
        ("    envbuild lock demo --foreign  # --comment\n", ["--foreign"]),
        ("```sh\nenvbuild job demo \\\n  --node 2 -- python --fast\n```", ["--node"]),
        ("```yaml\n- envbuild gc\n  --dry\n- run: envbuild list -x\n```", ["--dry", "-x"]),
        ("   ```sh\n   srun --gres gpu:1 envbuild probe --nom=a > b\n   ```", ["--nom"]),
    ],
)
def test_a_wrong_example_is_noticed(block, unknown):
    lines = command_lines(f"Text\n\n{block}")
    assert [word for line in lines for word in unknown_words(line)] == unknown
