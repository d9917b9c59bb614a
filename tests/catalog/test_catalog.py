"""The pages that `catalog` writes, as a browser and a Markdown renderer read them."""

import html
import re
import subprocess

import pytest
from markdown_it import MarkdownIt

import envbuild
from tests.support.tools import require

WORDS = "<script>alert(1)</script> *a* | [b](c) `d` {{ 7*7 }} &amp; _e_"


@pytest.fixture
def site(sandbox):
    for name in ("alpha", "beta"):
        sandbox.channel.add(name, "1.0")
    sandbox.targets(gpus={"arch": "x86_64", "gpus": ["a100"], "slurm": {"partition": "big"}})
    keys = {"description": WORDS, "module": {"name": "alpha/1"}}
    sandbox.recipe("one", dependencies=["alpha"], **keys)
    sandbox.recipe("two", dependencies=["beta"], end_of_life="Use alpha/1 instead.")
    sandbox.api = envbuild.Workspace(
        sandbox.workspace, channels=sandbox.channels_file, cache=sandbox.cache
    )
    for name in ("one", "two"):
        sandbox.api.create(name, target="gpus", verify=False)
    sandbox.output = sandbox.path / "pages"
    return sandbox


@pytest.mark.parametrize("format", ["html", "markdown"])
def test_pages_say_what_users_need_and_a_recipes_text_stays_text(site, format):
    site.channel.add("alpha", "2.0")
    site.api.lock("one", target="gpus", update=True)
    site.api.create("one", target="gpus", verify=False)
    assert site.api.catalog(output=site.output, format=format).stacks == 2
    render = MarkdownIt().enable("table").render if format == "markdown" else str
    index, one, two = (render(file.read_text()) for file in sorted(site.output.rglob("[!.]*.*")))
    for page in (index, one):
        assert WORDS in html.unescape(page)
        assert "<script>alert" not in page
        assert "module load alpha/1" in page
    for fact in (
        "A100",
        "#SBATCH --partition=big",
        "alpha changed: 1.0 0 -> 2.0 0",
        "modules/gpus",
    ):
        assert fact in html.unescape(one)
    assert "Use alpha/1 instead." in index
    assert "Use alpha/1 instead." in two
    for link in re.findall(r'(?:href|src)="(?!data:)([^"]*)"', index):
        assert (site.output / link).is_file()


def test_a_rerun_removes_retired_pages_and_no_file_of_the_admins(site):
    site.api.catalog(output=site.output)
    (site.output / "stacks/notes.html").write_text("ours")
    site.api.retire("two", target="gpus")
    site.api.catalog(output=site.output)
    pages = sorted(path.name for path in (site.output / "stacks").iterdir())
    assert pages == ["notes.html", "one--gpus-cpu.html"]
    (site.output / "index.html").write_text("edited")
    with pytest.raises(envbuild.BadInput, match=r"index\.html"):
        site.api.catalog(output=site.output)
    assert (site.output / "index.html").read_text() == "edited"


def test_a_browser_finds_a_stack_by_its_package(site):
    site.api.catalog(output=site.output)
    options = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-quic", "--no-first-run"]
    options += ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    options += [
        "--host-resolver-rules=MAP * ~NOTFOUND",
        f"--user-data-dir={site.home}",
        "--dump-dom",
    ]
    address = f"{(site.output / 'index.html').as_uri()}?q=BETA"
    done = subprocess.run([require("chromium"), *options, address], capture_output=True, text=True)
    cards = re.findall(r'<article[^>]*data-packages="(\w+)[^>]*?( hidden="")?>', done.stdout)
    assert cards == [("alpha", ' hidden=""'), ("beta", "")]
    assert "Has beta 1.0" in done.stdout


def test_the_command_writes_the_pages_under_its_title(site):
    said = site.run("catalog", "-o", site.output, "--title", "Our stacks").stdout
    assert "with 2 stacks" in said
    assert "Our stacks" in (site.output / "index.html").read_text()


def test_a_page_names_the_accelerator_and_the_frameworks_of_wheels(sandbox):
    sandbox.channel.add_python()
    sandbox.index.add("tensorflow-rocm", "2.18")
    sandbox.targets(amd={"arch": "x86_64", "gpus": ["mi250x"]})
    sandbox.recipe(python="3.11", rocm="6.4", pip=["tensorflow-rocm"])
    sandbox.run("create", "demo", "--target", "amd", "--no-verify")
    sandbox.run("catalog", "--format", "markdown", "-o", sandbox.path / "pages")
    assert (
        "| tensorflow 2.18 | 3.11.0 | ROCm 6.4 |" in (sandbox.path / "pages/index.md").read_text()
    )
    (page,) = (sandbox.path / "pages/stacks").iterdir()
    assert "#SBATCH --gres=gpu:1" in page.read_text()
