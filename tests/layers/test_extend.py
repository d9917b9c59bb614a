"""Making and changing a layer, on packages that the tests make."""

import json
import os
import signal
import subprocess

import pytest

from tests.support.channel import File, script, site_packages
from tests.support.tools import require
from tests.support.waiting import eventually


def snapshot(folder):
    return {path: path.lstat().st_mtime_ns for path in folder.rglob("*")}


def added(result):
    return {change["name"]: change["new"].split()[0] for change in result["changes"]}


def test_only_what_is_new_is_installed_and_it_finds_the_bases_data(site, sandbox):
    sandbox.channel.add("core", "2.0")
    sandbox.index.add("helper", "3.0")
    sandbox.index.add("trainer", "1.0", ["helper"])
    before = snapshot(site.base)
    result = site.extend("--conda", "tool", "--pip", "trainer")
    assert added(result) == {"tool": "1.0", "trainer": "1.0"}
    assert (result["prefix"], result["base"]) == (str(site.layer), str(site.base))
    assert site.shell('tool && core && echo "$SITE"').stdout == "one\ncore 1\nours\n"
    assert sandbox.run("run", site.layer, "--", "tool").stdout == "one\n"
    assert {r["status"] for r in sandbox.json("verify", site.layer)["results"]} == {"passed"}
    assert snapshot(site.base) == before
    assert site.extend("--conda", "tool")["status"] == "unchanged"


def test_it_needs_no_workspace_and_no_channels_file(site, sandbox):
    (sandbox.home / "none.yaml").write_text("channels: {}\n")
    alone = ["-C", sandbox.home, "--channels", sandbox.home / "none.yaml", "--conda", "tool"]
    result = sandbox.json("extend", "science/1", site.layer, "--root", site.base.parents[2], *alone)
    assert added(result) == {"tool": "1.0"}


@pytest.mark.parametrize("shell", ["bash", "zsh", "tcsh", "fish"])
def test_deactivation_undoes_both_the_layer_and_its_base(site, sandbox, shell):
    site.extend("--conda", "tool")
    suffix = {"tcsh": "csh", "fish": "fish"}.get(shell, "sh")
    on, off = (f"source {site.layer}/{verb}.{suffix}" for verb in ("activate", "deactivate"))
    lines = ["env | sort > before", on, "tool", off, "env | sort > after", ""]
    argv = [require(shell), sandbox.write("steps", "\n".join(lines))]
    assert subprocess.check_output(argv, env=sandbox.env, cwd=sandbox.home) == b"one\n"
    assert (sandbox.home / "after").read_text() == (sandbox.home / "before").read_text()


@pytest.mark.parametrize(
    ("option", "wish", "named"),
    [
        ("--conda", "modern", ["core >=2", "core 1.0"]),
        ("--conda", "core=2", ["core=2", "core 1.0"]),
        ("--pip", "picky", ["helper>=3", "the base has helper 2.0"]),
        ("--conda", "helper", ["helper 3.0", "helper 2.0 from pip"]),
    ],
)
def test_a_clash_names_both_sides_and_changes_nothing(site, sandbox, option, wish, named):
    sandbox.channel.add("core", "2.0")
    sandbox.channel.add("modern", "1.0", ["core >=2"])
    files = {f"{site_packages()}/helper-3.0.dist-info/METADATA": ""}
    sandbox.channel.add("helper", "3.0", ["python"], files=files)
    sandbox.index.add("helper", "3.0")
    sandbox.index.add("picky", "1.0", ["helper>=3"])
    site.extend("--conda", "tool")
    before = site.state()
    said = sandbox.run("extend", site.layer, option, wish, code=3).stderr
    assert all(text in said for text in named), said
    assert site.state() == before


def test_conda_settles_for_the_version_that_the_base_has_from_pip(site, sandbox):
    for version in ("2.0", "3.0"):
        files = {f"{site_packages()}/helper-{version}.dist-info/METADATA": ""}
        sandbox.channel.add("helper", version, ["python"], files=files)
    sandbox.channel.add("user", "1.0", ["helper"])
    assert added(site.extend("--conda", "user")) == {"user": "1.0", "helper": "2.0"}


def test_an_extra_of_the_bases_pip_package_brings_what_it_needs(site, sandbox):
    sandbox.index.add("bonus", "1.0")
    assert added(site.extend("--pip", "helper[more]")) == {"bonus": "1.0"}


def test_adding_moves_nothing_and_removing_takes_only_that(site, sandbox):
    site.extend("--conda", "tool")
    sandbox.channel.add("tool", "2.0")
    assert added(sandbox.json("extend", site.layer, "--conda", "extra")) == {"extra": "1.0"}
    (change,) = sandbox.json("extend", site.layer, "--remove", "extra")["changes"]
    assert (change["name"], change["kind"]) == ("extra", "removed")
    assert "did you mean 'tool'" in sandbox.run("extend", site.layer, "--remove=tol", code=2).stderr
    assert (
        len([path for path in site.layer.glob("*/.envbuild") if "current" not in path.parts]) == 2
    )


def test_a_failure_or_a_kill_leaves_the_layer_as_it_was(site, sandbox):
    started = sandbox.path / "started"
    for name, text in (("broken", "exit 1"), ("slow", f"touch {started}; sleep 600")):
        sandbox.channel.add(name, files={f"bin/.{name}-post-link.sh": script(text)})
    site.extend("--conda", "broken", code=5)
    assert not site.layer.exists() and not list(site.usage.glob("*.layer.*"))
    site.extend("--conda", "tool")
    before = site.state()
    site.extend("--conda", "broken", code=5)
    command = sandbox.command("extend", site.layer, "--conda", "slow")
    with subprocess.Popen(command, env=sandbox.env, cwd=sandbox.workspace) as child:
        eventually(started.exists, "the script to start")
        child.send_signal(signal.SIGKILL)
    assert site.state() == before and site.shell("tool").stdout == "one\n"
    assert added(site.extend("--conda", "extra")) == {"extra": "1.0"}


def test_a_packages_script_runs_the_bases_programs_and_cannot_write_there(site, sandbox):
    text = 'mkdir -p "$PREFIX/share/core"; core > "$PREFIX/share/core/cache"'
    hook = File('export FROM_HOOK="$CONDA_PREFIX"')
    files = {"bin/.plug-post-link.sh": script(text), "etc/conda/activate.d/plug.sh": hook}
    sandbox.channel.add("plug", files=files)
    site.extend("--conda", "plug")
    assert site.shell('cat "$FROM_HOOK"/share/core/{cache,data}').stdout == "core 1\none\n"
    assert not (site.base / "share/core/cache").exists()


def test_a_package_that_both_have_shows_both_halves(site, sandbox):
    sandbox.index.add("left", files={"vendor/__init__.py": "", "vendor/left/__init__.py": ""})
    sandbox.index.add("right", files={"vendor/__init__.py": "", "vendor/right/__init__.py": ""})
    site.publish(pip=["left"])
    site.extend("--pip", "right")
    own = site.layer / site_packages()
    assert sorted(os.listdir(own / "vendor")) == ["__init__.py", "left", "right"]
    assert sorted(os.listdir(own)) == ["right-1.0.dist-info", "vendor"]


def test_a_library_finds_its_neighbour_in_the_bases_site_packages(site, sandbox):
    def compiled(name, source, *flags):
        argv = [require("gcc"), "-shared", "-fPIC", "-xc", "-", "-o", name, *flags]
        subprocess.run(argv, input=source.encode(), cwd=sandbox.path, check=True)
        return (sandbox.path / name).read_bytes()

    engine = compiled("libengine.so", "int power(void) { return 7; }")
    flags = ["-L.", "-lengine", "-Wl,-rpath,$ORIGIN/../engine/lib"]
    addon = compiled("addon.so", "int power(void); int twice(void) { return 2*power(); }", *flags)
    sandbox.index.add("engine", files={"engine/__init__.py": "", "engine/lib/libengine.so": engine})
    sandbox.index.add("addon", files={"addon/addon.so": addon})
    site.publish(pip=["engine"])
    site.extend("--pip", "addon")
    library = site.layer / site_packages() / "addon/addon.so"
    call = f"import ctypes; print(ctypes.CDLL('{library}').twice())"
    assert site.shell(f'python -c "{call}"').stdout == "14\n"


def test_a_source_package_is_built_in_the_layer(site, sandbox):
    sandbox.index.add_sdist("fromsource", "4.0")
    assert added(site.extend("--pip", "fromsource")) == {"fromsource": "4.0"}
    assert (site.layer / site_packages() / "fromsource.py").is_file()


def test_a_copy_has_the_same_lock_whatever_the_channel_has_now(site, sandbox):
    site.extend("--conda", "tool")
    sandbox.channel.add("tool", "2.0")
    copy = sandbox.home / "copy"
    assert added(sandbox.json("extend", copy, "--from", site.layer)) == {"tool": "1.0"}
    assert sandbox.json("diff", site.layer, copy)["changes"] == []
    assert site.shell("tool", copy).stdout == "one\n"


def test_a_kernel_never_replaces_somebody_elses(site, sandbox):
    sandbox.channel.add("ipykernel")
    sandbox.env["JUPYTER_DATA_DIR"] = str(sandbox.home / "jupyter")
    spec = sandbox.home / "jupyter/kernels/mine/kernel.json"
    assert added(site.extend("--kernel", "Mine")) == {"ipykernel": "1.0"}
    text = spec.read_text()
    assert json.loads(text)["display_name"] == "Mine"
    said = sandbox.run("extend", "demo", sandbox.home / "b", "--kernel", "mine", code=2).stderr
    assert f"belongs to {site.layer}" in said and spec.read_text() == text
    assert (
        "cannot be a kernel's name" in site.extend("--kernel", "../x", code=2)["error"]["message"]
    )


def test_what_cannot_be_a_layer_or_a_base_is_refused(site, sandbox):
    def refusal(*arguments):
        return sandbox.run("extend", *arguments, code=2).stderr

    notes = sandbox.write("notes/thesis.txt", "mine")
    assert "is not empty" in refusal("demo", notes.parent)
    assert os.listdir(notes.parent) == ["thesis.txt"]
    assert "lies inside the environment" in refusal("demo", site.base / "env")
    assert "is not a layer" in refusal(site.layer, "--conda", "tool")
    assert "neither pyproject.toml nor setup.py" in refusal("demo", site.layer, "-e", notes.parent)
    site.extend()
    assert "is itself a layer" in refusal(site.layer, sandbox.home / "second")
