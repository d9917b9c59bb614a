"""A generation that is one squashfs image works as a directory does."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from envbuild.errors import CheckFailed, Unsatisfiable
from tests.support.channel import script
from tests.support.tools import missing, require
from tests.support.waiting import eventually

pytestmark = pytest.mark.thorough

PACKED = {"arch": "x86_64", "install": {"format": "squashfs"}}
TOOL = 'eval "$1"'
READ = 'cat "${0%/*}/../share/0"'


@pytest.fixture
def create(sandbox, workspace):
    require("mksquashfs"), require("squashfuse")
    if not os.access("/dev/fuse", os.W_OK) or subprocess.run(["unshare", "-rm", "true"]).returncode:
        missing("FUSE and user namespaces")
    files = {f"share/{number}": "data" for number in range(400)}
    files |= {f"bin/{name}": script(TOOL) for name in ("tool", "mount", "other")}
    files["etc/conda/activate.d/alpha.sh"] = 'export FROM_HOOK="$(cat "$CONDA_PREFIX/share/0")"'
    files["etc/conda/activate.d/b.sh"] = '[ -n "$JOB" ] && export WHERE=job || export WHERE=login'
    sandbox.channel.add("alpha", files=files)
    sandbox.targets(packed=PACKED, future=PACKED | {"glibc": "2.99"})

    def make(target="packed", foreign=False, **keys):
        sandbox.recipe(**{"dependencies": ["alpha"]} | keys)
        workspace().lock("demo", target=target)
        return Path(workspace().create("demo", target=target, foreign=foreign).prefix)

    return make


def only(sandbox, *programs):
    """An environment whose PATH holds just these and the usual text tools."""
    (folder := sandbox.path / "only").mkdir()
    for name in (*programs, "cat", "sleep", "id"):
        (folder / name).symlink_to(require(name))
    return sandbox.env | {"PATH": str(folder)}


def output(*argv, **options):
    return subprocess.run(argv, capture_output=True, text=True, **options)


def mounters(prefix):
    found = []
    for file in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            found += [file] * (b"%s/.envbuild/image" % bytes(prefix) in file.read_bytes())
        except OSError:
            continue
    return found


def test_it_is_checked_activated_verified_and_rolled_back(sandbox, workspace, create):
    prefix = create(checks={"commands": ['test -e "$CONDA_PREFIX/share/399"']})
    assert len({path.lstat().st_ino for path in prefix.rglob("*")}) < 40
    shell = f'. "$0/activate.sh"; echo "$FROM_HOOK"; tool \'{READ}\''
    assert output("sh", "-c", shell, prefix, env=sandbox.env).stdout == "data\ndata"
    assert sandbox.run("run", "demo", "--", "cat", prefix / "share/1").stdout == "data"
    assert {result.status for result in workspace().verify("demo").results} == {"passed"}
    with pytest.raises(CheckFailed):
        create(checks={"commands": ["false"]})
    assert create() != prefix
    workspace().rollback("demo")
    assert sandbox.current() == prefix
    (prefix / ".envbuild/image.squashfs").write_bytes(b"")
    with pytest.raises(CheckFailed):
        workspace().verify("demo")


@pytest.mark.parametrize("way", ["namespace", "user namespace", "apptainer"])
def test_a_program_has_its_input_status_user_and_children(sandbox, create, way):
    prefix = create()
    env, start = sandbox.env | {"WORD": "a $b"}, []
    if way == "apptainer":
        env["PATH"] = only(sandbox, "apptainer")["PATH"]
        start = [require("unshare"), "-r"]
    elif way == "user namespace":
        start = ["unshare", "--map-user=1234", "--map-group=1234"]
    text = f'cat; id -u; echo "$WORD" "$2"; "${{0%/*}}/other" \'{READ}\'; exit 7'
    done = output(*start, prefix / "bin/tool", text, "x  y", input="in\n", env=env)
    uid = {"namespace": os.getuid(), "user namespace": 1234, "apptainer": 0}[way]
    assert (done.returncode, done.stdout) == (7, f"in\n{uid}\na $b x  y\ndata"), done.stderr
    eventually(lambda: not mounters(prefix), "the unmount")


@pytest.mark.parametrize(("sent", "status"), [(signal.SIGTERM, 3), (signal.SIGKILL, -9)])
def test_signals_arrive_and_nothing_stays_mounted(sandbox, create, sent, status):
    prefix = create()
    text = f"trap '{READ}; exit 3' TERM; echo up; while :; do sleep 0.1; done"
    options = {"stdout": subprocess.PIPE, "env": sandbox.env, "start_new_session": True}
    with subprocess.Popen([prefix / "bin/tool", text], **options) as program:
        assert program.stdout.readline() == b"up\n"
        assert mounters(prefix) and not (prefix / "share").exists()
        os.killpg(program.pid, sent)
        assert (program.stdout.read(), program.wait()) == (b"data" * (status > 0), status)
    eventually(lambda: not mounters(prefix), "the unmount")


def test_a_background_child_keeps_the_files(sandbox, create):
    text = (
        f"(while kill -0 $$ 2> /dev/null && ! grep -q zombie /proc/$$/status; do :; done; {READ}) &"
    )
    assert output(create() / "bin/tool", text, env=sandbox.env).stdout == "data"


def test_a_host_that_cannot_mount_says_what_it_lacks(sandbox, create):
    tool = create() / "bin/tool"
    done = output(tool, "true", env=only(sandbox, "unshare"))
    assert done.returncode == 125
    assert "squashfuse is not on PATH" in done.stderr and "Apptainer" in done.stderr
    copy = output(shutil.copy(tool, sandbox.path), "true", env=sandbox.env)
    assert (copy.returncode, "a copy of a wrapper" in copy.stderr) == (125, True)


def test_steps_cannot_be_left_for_the_target(sandbox, create):
    sandbox.channel.add("beta", files={"bin/.beta-post-link.sh": "true"})
    with pytest.raises(Unsatisfiable, match="post-link script of beta"):
        create("future", foreign=True, dependencies=["beta"])


def test_hooks_see_the_users_variables_wherever_the_image_can_be_mounted(sandbox, create):
    prefix, in_a_job = create(), {"JOB": "4"}
    show = 'echo "$FROM_HOOK $WHERE"'
    activate = ["/bin/sh", "-c", f'. "$0/activate.sh"; {show}', prefix]
    assert output(*activate, env=sandbox.env).stdout == "data login\n"
    assert output(*activate, env=sandbox.env | in_a_job).stdout == "data job\n"
    assert sandbox.run("run", "demo", "--", "sh", "-c", show, env=in_a_job).stdout == "data job\n"
    unmounted = output(*activate, env=only(sandbox) | in_a_job)
    assert (unmounted.stdout, unmounted.stderr) == ("data login\n", "")
