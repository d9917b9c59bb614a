"""What packages' own scripts see, and where their edits may go."""

import os
import subprocess
from pathlib import Path

import pytest

from envbuild.errors import InstallFailed
from envbuild.install.sharing import overlay
from tests.support.channel import script, site_packages
from tests.support.waiting import eventually

FILES = {f"include/{name}": name for name in ("kept", "edited", "mode", "gone", "old/file")}


@pytest.fixture(params=["overlay", "copies"])
def method(request, monkeypatch):
    if request.param != "overlay":
        monkeypatch.setattr(overlay, "can_copy_up", lambda directories: False)


def create(sandbox, workspace, name, files, **options):
    sandbox.channel.add(name, depends=["base"] * (name != "base"), files=files)
    sandbox.recipe(name, dependencies=[name])
    return Path(workspace().create(name, **options).prefix)


def state(prefix):
    files = (path for path in (prefix / "include").rglob("*") if path.is_file())
    return {str(f.relative_to(prefix)): (f.read_text(), f.stat().st_mode) for f in files}


@pytest.mark.parametrize("where", ["bin/.alpha-post-link.sh", "etc/conda/activate.d/alpha.sh"])
def test_edits_stay_in_their_environment(sandbox, workspace, method, where):
    other = create(sandbox, workspace, "base", FILES)
    (cached,) = sandbox.cache.glob("packages/*/files")
    before = state(other)
    text = f"""(
        cd "$CONDA_PREFIX/include"
        printf EDITED > edited; chmod +x mode; rm -rf gone old; mkdir old; echo new > old/new
        cat {other}/include/edited > seen; find "$CONDA_PREFIX" > /dev/null || rm seen
    )"""
    prefix = create(sandbox, workspace, "alpha", {where: text})
    assert state(other) == state(cached) == before
    assert {path: text for path, (text, _) in state(prefix).items()} == {
        "include/kept": "kept",
        "include/edited": "EDITED",
        "include/mode": "mode",
        "include/old/new": "new\n",
        "include/seen": "edited",
    }
    assert os.access(prefix / "include/mode", os.X_OK)
    assert (prefix / "include/kept").samefile(cached / "include/kept")
    assert {result.status for result in workspace().verify("alpha").results} == {"passed"}


def test_a_hook_cannot_reach_the_store_through_a_wheel(sandbox, workspace, method):
    sandbox.channel.add_python()
    sandbox.channel.add("pip", subdir="noarch", noarch="generic")
    sandbox.index.add("beta", files={"beta/edited.py": "x = 1\n", "beta/kept.py": ""})
    hook = 'for f in "$CONDA_PREFIX"/lib/python3.11/*/beta/edited.py; do echo "x = 2" > "$f"; done'
    files = {"bin/.alpha-post-link.sh": "true", "etc/conda/activate.d/alpha.sh": hook}
    sandbox.channel.add("alpha", files=files)
    sandbox.recipe("plain", pip=["beta"])
    sandbox.recipe("hooked", dependencies=["alpha"], pip=["beta"])
    plain, hooked = (
        Path(workspace().create(name, verify=False).prefix, site_packages(), "beta")
        for name in ("plain", "hooked")
    )
    assert [(each / "edited.py").read_text() for each in (plain, hooked)] == ["x = 1\n", "x = 2\n"]
    assert (plain / "kept.py").samefile(hooked / "kept.py")


def test_a_script_may_rename_a_directory(sandbox, workspace):
    create(sandbox, workspace, "base", FILES)
    text = """perl -e 'rename("include/old", "include/new") or die $!'"""
    prefix = create(sandbox, workspace, "alpha", {"bin/.alpha-post-link.sh": text})
    assert (prefix / "include/new/file").exists()


def test_a_script_and_its_daemons_end_with_a_killed_install(sandbox, workspace):
    other = create(sandbox, workspace, "base", FILES)
    pid = sandbox.home / "pid"
    text = f"echo x > include/edited; setsid sh -c 'echo $$ > {pid}; exec sleep 600' & wait"
    sandbox.channel.add("alpha", depends=["base"], files={"bin/.alpha-post-link.sh": text})
    sandbox.recipe(dependencies=["alpha"])
    command = sandbox.command("create", "demo")
    with subprocess.Popen(command, env=sandbox.env, cwd=sandbox.workspace) as install:
        eventually(lambda: pid.exists() and pid.read_text(), "the script")
        install.kill()
    eventually(lambda: not Path("/proc", pid.read_text().strip()).exists(), "its end")
    assert (other / "include/edited").read_text() == "edited"


def test_post_link_scripts_run_activated_and_see_no_other_stack(sandbox, workspace, monkeypatch):
    (stack := sandbox.path / "stack/bin").mkdir(parents=True)
    (stack / "borrowed").touch(0o755)
    monkeypatch.setenv("CONDA_PREFIX", str(stack.parent))
    monkeypatch.setenv("PATH", f"{stack}:{os.environ['PATH']}")
    base = {
        "etc/conda/env_vars.d/base.json": '{"DATA": "/data"}',
        "etc/conda/activate.d/base.sh": 'export BASE_HOME="$CONDA_PREFIX$DATA"',
    }
    create(sandbox, workspace, "base", base)
    files = {"bin/.alpha-post-link.sh": script('echo "$BASE_HOME$(command -v borrowed)" > seen')}
    prefix = create(sandbox, workspace, "alpha", files)
    assert (prefix / "seen").read_text() == f"{prefix}/data\n"


@pytest.mark.parametrize("glibc", ["2.17", "2.99"])
def test_post_link_scripts_see_the_recipes_variables(sandbox, glibc):
    files = {
        "etc/conda/activate.d/alpha.sh": 'export HOOKED="$DATA/hook" DATA=other',
        "bin/.alpha-post-link.sh": 'echo "$DATA|$HOOKED|$OUT|$WORK|$PKG_NAME|${PATH%%:*}" > seen',
    }
    sandbox.channel.add("alpha", files=files)
    sandbox.targets(nodes={"arch": "x86_64", "glibc": glibc})
    env = {"DATA": "/it's", "OUT": "${MINE:?why}/out", "WORK": "${MINE:-${DATA}}/work"}
    env |= {"PKG_NAME": "other", "PATH": "${CONDA_PREFIX}/tools:${PATH}"}
    sandbox.recipe(dependencies=["alpha"], activation={"env": env})
    mine = {"MINE": "/admin"}
    sandbox.run("create", "demo", "--target=nodes", "--foreign", "--no-verify", env=mine)
    prefix = sandbox.current().resolve()
    if glibc == "2.99":
        subprocess.run([prefix / ".envbuild/finish.sh"], env=sandbox.env | mine, check=True)
    assert (prefix / "seen").read_text() == f"/it's|/it's/hook||/it's/work|alpha|{prefix}/tools\n"


@pytest.mark.parametrize("first_line", ["", "#!/bin/sh\n"])
def test_a_post_link_script_is_sourced(sandbox, workspace, first_line):
    files = {
        "etc/conda/activate.d/alpha.sh": "greet() { echo hello; }",
        "bin/.alpha-post-link.sh": f'{first_line}greet > "$PREFIX/seen"\nreturn 0\nexit 1',
    }
    create(sandbox, workspace, "base", FILES)
    assert (create(sandbox, workspace, "alpha", files) / "seen").read_text() == "hello\n"
    with pytest.raises(InstallFailed, match="exit status 3"):
        create(sandbox, workspace, "beta", {"bin/.beta-post-link.sh": f"{first_line}return 3"})
