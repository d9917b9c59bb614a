"""A program: `supervisor.py PARENT PREFIX SCRATCH COMMAND...` runs one package's script.

Nothing that the script starts outlives it, or envbuild, even after `kill -9`: a straggler would
write through hard links. Unless SCRATCH is empty, the script sees an overlay on PREFIX, whose
upper layer is SCRATCH/upper. If that cannot be mounted, the script is not run.

It starts for each script, so it imports little, and nothing of envbuild.
"""

import ctypes
import os
import signal
import sys

# The script's variables travel under this mark, since our Python may need its own to start.
MARK = "ENVBUILD_SCRIPT_"
# Made in SCRATCH once the overlay is mounted.
MOUNTED = "mounted"

_CLONE_NEWNS, _CLONE_NEWUSER = 0x20000, 0x10000000
_MS_REC, _MS_PRIVATE = 0x4000, 0x40000
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
_PR_SET_SECUREBITS, _SECBIT_NO_SETUID_FIXUP = 28, 4
_PR_CAP_AMBIENT, _PR_CAP_AMBIENT_RAISE = 47, 2
_CAPABILITY_VERSION, _CAP_DAC_OVERRIDE = 0x20080522, 1
_libc = ctypes.CDLL(None, use_errno=True)


def main(parent: str, prefix: str, scratch: str, *command: str) -> None:
    if scratch:
        start = os.getcwd()
        try:
            _enter_namespace()
            _mount_overlay(prefix, scratch)
        except OSError as error:
            sys.exit(f"no overlay: {error}")
        os.chdir(start)
    signal.signal(signal.SIGTERM, lambda *_: _leave(128 + signal.SIGTERM))
    _libc.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    _libc.prctl(_PR_SET_PDEATHSIG, signal.SIGTERM, 0, 0, 0)
    if os.getppid() != int(parent):
        sys.exit(1)
    status = os.waitstatus_to_exitcode(os.waitpid(_start(command), 0)[1])
    _leave(status if status >= 0 else 128 - status)


def _leave(status: int) -> None:
    """End the script's processes, and exit.

    SIGTERM comes once for each of envbuild's threads, so a second must not cut this short.
    """
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    _end_descendants()
    os._exit(status)


def _start(command: tuple[str, ...]) -> int:
    """Start the script with the variables that were marked for it, and return its process id."""
    env = {k.removeprefix(MARK): v for k, v in os.environ.items() if k.startswith(MARK)}
    os.environ["PATH"] = env.get("PATH", os.defpath)
    ignored_by_python = (signal.SIGPIPE, signal.SIGXFSZ)
    try:
        return os.posix_spawnp(command[0], command, env, setsigdef=ignored_by_python)
    except OSError as error:
        sys.exit(f"{command[0]}: {error.strerror}")


def _end_descendants() -> None:
    """Kill every descendant.

    Orphans become our children, so none escapes by leaving the session.
    """
    while True:
        try:
            with open(f"/proc/self/task/{os.getpid()}/children") as file:
                children = [int(word) for word in file.read().split()]
        except FileNotFoundError:  # Then envbuild's signal to the process group has to do.
            return
        if not children:
            return
        for child in children:
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)


def _enter_namespace() -> None:
    """Enter a private mount namespace, keeping the user and the group."""
    if _libc.unshare(_CLONE_NEWNS):
        uid, gid = os.geteuid(), os.getegid()
        _check(_libc.unshare(_CLONE_NEWUSER | _CLONE_NEWNS))
        maps = {"setgroups": "deny", "uid_map": f"{uid} {uid} 1", "gid_map": f"{gid} {gid} 1"}
        for name, text in maps.items():
            with open(f"/proc/self/{name}", "w") as file:
                file.write(text)
        _pass_on_writing()
    _check(_libc.mount(None, b"/", None, _MS_REC | _MS_PRIVATE, None))


def _pass_on_writing() -> None:
    """Let the script edit shared code, which has no write bit, as it could under conda.

    It keeps one of the namespace's capabilities, which covers only this user's own files.
    """
    header, sets = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION, 0), (ctypes.c_uint32 * 6)()
    _check(_libc.capget(header, sets))
    sets[2] |= 1 << _CAP_DAC_OVERRIDE  # The inheritable set.
    _check(_libc.capset(header, sets))
    _check(_libc.prctl(_PR_CAP_AMBIENT, _PR_CAP_AMBIENT_RAISE, _CAP_DAC_OVERRIDE, 0, 0))
    # Else access(2), and so `test -w`, would still say no.
    _check(_libc.prctl(_PR_SET_SECUREBITS, _SECBIT_NO_SETUID_FIXUP, 0, 0, 0))


def _mount_overlay(prefix: str, scratch: str) -> None:
    """Mount an overlay on the prefix. `scratch` is relative to it, so no option needs quoting."""
    os.chdir(prefix)
    # Without `volatile`, unmounting would sync the whole filesystem.
    options = f"lowerdir=.,upperdir={scratch}/upper,workdir={scratch}/work,userxattr,volatile"
    _check(_libc.mount(b"overlay", os.fsencode(prefix), b"overlay", 0, options.encode()))
    # An overlay refuses to show its own layers, which would fail a script's `find`.
    _check(_libc.mount(b"tmpfs", os.fsencode(f"{prefix}/{scratch}"), b"tmpfs", 0, None))
    os.chmod(f"{prefix}/{os.path.dirname(scratch)}", 0o755)  # Some mount, and cannot copy up.
    os.mkdir(f"{scratch}/{MOUNTED}")


def _check(result: int) -> None:
    if result:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


if __name__ == "__main__":
    main(*sys.argv[1:])
