"""A passing `create` says little."""

from envbuild.cli.console import Console


def test_a_passing_create_that_locks_first_prints_at_most_15_lines(site):
    site.box.channel.add_python()
    site.box.index.add("tool")
    site.box.recipe(pip=["tool"], checks={"imports": ["tool"]}, end_of_life="Use another")
    done = site.box.run("create", "demo")
    lines = (done.stdout + done.stderr).splitlines()
    assert len(lines) <= 8
    for part in ("Use another", "Checks:", "Created:", "activate.sh", "module load"):
        assert sum(part in line for line in lines) == 1
    verbose = site.box.run("create", "demo", "--rebuild", "-v")
    assert "import tool" in verbose.stdout
    assert "Linking" in verbose.stderr


def test_many_messages_take_few_lines_and_none_is_lost(capsys):
    console = Console()
    with console.brief():
        for number in range(10):
            console.notice(f"note {number}")
            console.warning(f"risk\n{number}")
    said = capsys.readouterr().err
    assert len(said.splitlines()) <= 6
    assert all(f"note {n}" in said and f"risk {n}" in " ".join(said.split()) for n in range(10))
