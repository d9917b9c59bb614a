"""Real unix users, who need no passwd entry. Only root can become them."""

import os
import shutil
import stat
import subprocess
import sys
import sysconfig
import tempfile
from contextlib import contextmanager
from pathlib import Path

from envbuild.util.files import remove
from tests.support.tools import REPOSITORY, missing

FIRST_ADMIN, SECOND_ADMIN, RESEARCHER = 61001, 61002, 61003
ADMINS = 61000  # The group of FIRST_ADMIN and SECOND_ADMIN.


@contextmanager
def public_directory():
    """pytest's own directories are closed to other users."""
    if os.geteuid():
        missing("root, to act as other users")
    path = Path(tempfile.mkdtemp(prefix="envbuild-users-"))
    path.chmod(0o755)
    try:
        yield path
    finally:
        remove(path)


def shared_directory(path):
    path.mkdir(exist_ok=True)
    os.chown(path, 0, ADMINS)
    path.chmod(0o2775)
    return path


class Users:
    """Runs envbuild as any of them. What lies in a closed home is first copied to `public`."""

    def __init__(self, public):
        self._public = public
        python, base = Path(sys.executable).resolve(), Path(sys.base_prefix).resolve()
        home = self._reachable(base, "lib*/python*/site-packages", "lib*/python*/test")
        self._python = home / python.relative_to(base)
        code = self._reachable(REPOSITORY, ".*", "build", "envs", "tests")
        # The whole prefix, since uv's package finds its program in bin.
        packages = Path(sysconfig.get_path("purelib")).relative_to(sys.prefix)
        libraries = self._reachable(Path(sys.prefix)) / packages
        self._env = {"PYTHONPATH": f"{code}:{libraries}", "PATH": "/usr/bin:/bin"}
        if home != base:
            self._env["LD_LIBRARY_PATH"] = str(home / "lib")

    def _reachable(self, folder, *ignored):
        if all(path.stat().st_mode & stat.S_IXOTH for path in (folder, *folder.parents)):
            return folder
        copy = self._public / str(len(os.listdir(self._public)))
        unwanted = {path for pattern in ignored for path in folder.glob(pattern)}

        def ignore(parent, names):
            return [name for name in names if Path(parent, name) in unwanted]

        shutil.copytree(folder, copy, symlinks=True, ignore=ignore)
        copy.chmod(0o755)
        return copy

    def run(self, uid, sandbox, *arguments, umask=0o022, code=0, env=None):
        places = {"HOME": str(sandbox.home), "ENVBUILD_CACHE_DIR": str(sandbox.cache)}
        done = subprocess.run(
            [self._python, *sandbox.command(*arguments)[1:]],
            cwd=sandbox.workspace,
            env=self._env | places | (env or {}),
            **identity(uid),
            umask=umask,
            capture_output=True,
            text=True,
            timeout=900,
        )
        assert done.returncode == code, f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
        return done


def identity(uid):
    """The arguments that make `subprocess` start a program as that user."""
    return {
        "user": uid,
        "group": uid,
        "extra_groups": [ADMINS] if uid in (FIRST_ADMIN, SECOND_ADMIN) else [],
    }
