"""A locked git commit, kept as a bundle so that it can be cached and mirrored like any file."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from urllib.parse import unquote

from envbuild.errors import InstallFailed
from envbuild.fetch import http, trust
from envbuild.fetch.fetcher import Fetcher
from envbuild.fetch.http import Failure
from envbuild.lock.model import Package
from envbuild.util import urls
from envbuild.util.files import replacing, share_like_parent
from envbuild.util.processes import run_program
from envbuild.util.urls import Location

_BRANCH = "locked"
_WITH_LOGIN = re.compile(r"git\+(https?://)([^/\s]*)@([^/\s]+)([^@#?\s]*)")


def fetch_commit(
    fetcher: Fetcher,
    package: Package,
    locations: Iterable[Location],
    trusted_hosts: Sequence[str] = (),
) -> Path:
    """Return the cached bundle of a package's commit, from a mirror or its repository."""
    target = fetcher.cache.archive(package)
    if _holds_commit(target, package):
        return target
    fetcher.cache.require_writable(target.parent, f"{package.name} is not cached")
    reasons: dict[Location, Failure] = {}
    for location in locations:
        try:
            with replacing(target) as scratch:
                if location.text.startswith("git+"):
                    _make_bundle(fetcher, package, location, scratch, trusted_hosts)
                elif _holds_commit(location.path, package):
                    shutil.copyfile(location.path, scratch)
                else:
                    raise Failure("no bundle with that commit", status=404)
                share_like_parent(scratch)
            return target
        except Failure as failure:
            reasons[location] = failure
    raise http.failed(f"cannot fetch {package.name} from git:", reasons)


def check_out(bundle: Path, package: Package, folder: Path) -> None:
    """Make `folder` a working tree of the package's commit."""
    try:
        _git("clone", "--quiet", "--no-checkout", "--branch", _BRANCH, str(bundle), str(folder))
        _git("-C", str(folder), "checkout", "--quiet", str(package.commit))
    except Failure as failure:
        raise InstallFailed(f"cannot check out {package.name}: {failure}") from None


def logins_as_variables(text: str) -> tuple[str, dict[str, str]]:
    """Return `text` without its `git+` URLs' logins, and variables that give them to git.

    Every user of a host can read a program's arguments, and uv passes a URL on as one.
    """
    env, resets, by_repository, by_host = {}, [], [], []
    for number, (scheme, login, host, path) in enumerate(_WITH_LOGIN.findall(text)):
        user, _, password = map(unquote, login.partition(":"))
        env[name := f"ENVBUILD_GIT_CREDENTIAL_{number}"] = f"username={user}\npassword={password}\n"
        helper = f'!f() {{ printf %s "${name}"; }}; f'
        # An empty helper keeps the user's own from storing the login.
        resets.append(f"credential.{scheme}{host}.helper=")
        by_repository.append(f"credential.{scheme}{host}{path}.helper={helper}")
        by_host.append(f"credential.{scheme}{host}.helper={helper}")  # For a redirect.
    if env:
        # This is how `git -c` reaches git's children. GIT_CONFIG_COUNT would need git 2.31.
        settings = (each.replace("'", r"'\''") for each in (*resets, *by_repository, *by_host))
        words = [os.environ.get("GIT_CONFIG_PARAMETERS", ""), *(f"'{each}'" for each in settings)]
        env["GIT_CONFIG_PARAMETERS"] = " ".join(filter(None, words))
    return _WITH_LOGIN.sub(r"git+\1\3\4", text), env


def _holds_commit(bundle: Path, package: Package) -> bool:
    """Return whether the bundle is intact and has the commit. Cloning hashes every object."""
    if not bundle.is_file():
        return False
    with tempfile.TemporaryDirectory() as folder:
        try:
            _git("clone", "--quiet", "--bare", str(bundle), folder)
            return _git("-C", folder, "rev-parse", _BRANCH) == package.commit
        except Failure:
            return False


def _make_bundle(
    fetcher: Fetcher,
    package: Package,
    location: Location,
    bundle: Path,
    trusted_hosts: Sequence[str],
) -> None:
    """Clone the repository, and write the commit with its history and tags to `bundle`."""
    remote = Location(package._replace(url=location.text).repository)
    if fetcher.offline and not remote.is_local:
        raise Failure("not tried, because of --offline")
    bare, login = logins_as_variables(f"git+{remote.expanded()}")
    address = bare.removeprefix("git+")
    with tempfile.TemporaryDirectory() as folder, trust.child_environment(os.environ) as env:
        if trust.is_trusted_host(address, trusted_hosts):
            env["GIT_SSL_NO_VERIFY"] = "1"
        env |= login
        try:
            http.retrying(
                lambda: _git("clone", "--quiet", "--bare", "--", address, folder, env=env)
            )
            if _git("-C", folder, "rev-list", "--ignore-missing", "-1", str(package.commit)) == "":
                _git("-C", folder, "fetch", "--quiet", "origin", str(package.commit), env=env)
        except Failure as failure:
            raise Failure(urls.redact(str(failure), [remote.text])) from None
        _git("-C", folder, "update-ref", f"refs/heads/{_BRANCH}", str(package.commit))
        # Tags go along, since many projects take their version from them.
        tags = _git("-C", folder, "tag", "--merged", _BRANCH, "--format=%(refname)").split()
        _git("-C", folder, "bundle", "create", "--quiet", str(bundle), _BRANCH, *tags)


def _git(*arguments: str, env: Mapping[str, str] = os.environ) -> str:
    if not shutil.which("git"):
        raise InstallFailed("git is needed for a git+ requirement, and is not on PATH")
    done = run_program(["git", *arguments], env={**env, "GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"})
    if done.returncode:
        status = re.search(r"returned error: (\d{3})", done.stderr)
        if status:
            raise http.refusal(int(status[1]))
        raise Failure(" ".join(done.stderr.split()))
    return done.stdout.strip()
