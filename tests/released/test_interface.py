"""A program written against the first release's commands, JSON or Python API keeps working."""

import json
from itertools import chain

import pytest

import envbuild
from tests.released import tour
from tests.released.restore import HERE

RELEASED = json.loads((HERE / "interface.json").read_text())
SAMPLES = {"N": "2", "ARCH": "x86_64", "VERSION": "3.11", "LIMIT": "10", "RANGE": "1-2"}
# Each of these contradicts another option of its command, so it gets a command line of its own.
APART = ("--check", "--runtime", "--slurm")


def spellings(argument):
    """Every way to write an argument: each name, with each choice."""
    sample = [SAMPLES.get(argument["metavar"], "word")] if "metavar" in argument else []
    sample *= 2 if argument.get("nargs") in ("+", "*") else 1
    values = [[choice] for choice in argument.get("choices", ())] or [sample]
    values += [[]] if argument.get("nargs") in ("?", "*") else []
    names = [[name] if name.startswith("-") else [] for name in argument["names"]]
    return [name + value for name in names for value in values]


def command_lines(arguments):
    """A few lines that between them hold every spelling."""
    apart = [each for each in arguments if each["names"][0] in APART]
    together = [spellings(each) for each in arguments if each not in apart]
    # An option may be repeated, so one line can hold all its spellings.
    together = [[list(chain(*ways))] if ways[0][0].startswith("-") else ways for ways in together]
    for turn in range(max(map(len, together), default=1)):
        yield [word for ways in together for word in ways[turn % len(ways)]]
    needed = [spellings(each)[0][0] for each in arguments if not each["names"][0].startswith("-")]
    yield from (needed + spellings(each)[0] for each in apart)


@pytest.mark.parametrize("command", sorted(RELEASED["commands"].keys() - {"completion"}))
def test_every_flag_parses(sandbox, command):
    # The workspace is looked for once the line has parsed, and before anything is done.
    missing = sandbox.path / "no-workspace"
    rest = ["--", "true"] if command in ("run", "job") else []
    for line in command_lines(RELEASED["commands"][command]):
        error = sandbox.json(command, *line, "-C", missing, *rest, code=2)["error"]
        assert str(missing) in error["message"], line


def test_completion_takes_every_shell(sandbox):
    for line in command_lines(RELEASED["commands"]["completion"]):
        assert "envbuild" in sandbox.run("completion", *line).stdout


def test_the_options_of_every_command_parse(sandbox):
    sandbox.write("word", "channels: {}\n")
    places = {"-C": ".", "--root": "envs"}
    for line in command_lines(RELEASED["shared_options"]):
        line = [places.get(flag, word) for flag, word in zip(["", *line], line, strict=False)]
        assert json.loads(sandbox.run("gc", *line).stdout)["ok"]


def test_every_json_key_is_there_with_its_type(site):
    now = tour.json_keys(site)
    lost = {name: set(keys) - set(now[name]) for name, keys in RELEASED["json_keys"].items()}
    assert {name: keys for name, keys in lost.items() if keys} == {}


def test_the_exported_names_and_exit_codes_stay():
    assert set(RELEASED["exported"]) <= set(envbuild.__all__)
    assert RELEASED["exit_codes"].items() <= tour.exit_codes().items()
    error = envbuild.BadInput("words", hint="a hint", details="more", result=[1])
    facts = (str(error), error.message, error.place, error.hint, error.details, error.result)
    assert facts == ("words", "words", None, "a hint", "more", [1])


@pytest.mark.parametrize("method", RELEASED["signatures"])
def test_a_method_takes_every_call_that_it_took(method):
    old, new = RELEASED["signatures"][method], tour.signatures()[method]
    by_position = [name for name, kind, _ in old if kind == "POSITIONAL_OR_KEYWORD"]
    now_by_position = [name for name, kind, _ in new if kind == "POSITIONAL_OR_KEYWORD"]
    assert now_by_position[: len(by_position)] == by_position
    defaults = {name: default for name, kind, default in new if not kind.startswith("VAR")}
    kinds = {kind for _, kind, _ in new}
    for name, kind, default in old:
        if kind == "VAR_POSITIONAL":
            assert kind in kinds
            assert now_by_position == by_position
        elif kind == "VAR_KEYWORD":
            assert kind in kinds or defaults.keys() >= {"arch", "target", "python", "cuda"}
        else:
            assert name in defaults
            assert default in ("required", defaults[name]), name
    required = {name for name, default in defaults.items() if default == "required"}
    assert required <= {name for name, _, default in old if default == "required"}


def test_results_keep_their_fields_in_order_and_their_statuses_as_plain_strings(site):
    results = tour.api_results(site.workspace)
    assert results["run"] == 0
    fields, words = tour.result_fields(results), tour.result_words(results)
    for path, old in RELEASED["result_fields"].items():
        assert fields[path][: len(old)] == old, path
    for path, old in RELEASED["result_words"].items():
        # Whether a check is skipped or warns depends on the host.
        for text in ["passed"] if path.endswith(".results[].status") else old:
            (word,) = (word for word in words[path] if word == text)
            assert (str(word), f"{word}", json.dumps(word)) == (text, text, f'"{text}"'), path
            assert word in {text}
