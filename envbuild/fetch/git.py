"""A locked git commit, kept as a bundle so that it can be cached and mirrored like any file."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from urllib.parse import unquote, urlsplit

from envbuild.errors import InstallFailed
from envbuild.fetch import http, trust
from envbuild.fetch.fetcher import Fetcher
from envbuild.fetch.http import Failure
from envbuild.lock.model import Package
from envbuild.util import urls
from envbuild.util.files import replacing
from envbuild.util.processes import run_program
from envbuild.util.sharing import share_like_parent

_BRANCH = "locked"
_HELPER = (
    "!f() { printf 'username=%s\\npassword=%s\\n' "
    '"$ENVBUILD_GIT_USER" "$ENVBUILD_GIT_PASSWORD"; }; f'
)


def fetch_commit(
    fetcher: Fetcher, package: Package, locations: Iterable[str], trusted_hosts: Sequence[str] = ()
) -> Path:
    target = fetcher.cache.archive(package)
    if _holds_commit(target, package):
        return target
    fetcher.cache.require_writable(target.parent, f"{package.name} is not cached")
    reasons: dict[str, Failure] = {}
    for url in locations:
        try:
            with replacing(target) as scratch:
                if url.startswith("git+"):
                    _bundle(fetcher, package, url, scratch, trusted_hosts)
                elif _holds_commit(urls.local_path(url), package):
                    shutil.copyfile(urls.local_path(url), scratch)
                else:
                    raise Failure("no bundle with that commit", status=404)
                share_like_parent(scratch)
            return target
        except Failure as failure:
            reasons[url] = failure
    raise http.failed(f"cannot fetch {package.name} from git:", reasons)


def check_out(bundle: Path, package: Package, folder: Path) -> None:
    try:
        _git("clone", "--quiet", "--no-checkout", "--branch", _BRANCH, str(bundle), str(folder))
        _git("-C", str(folder), "checkout", "--quiet", str(package.commit))
    except Failure as failure:
        raise InstallFailed(f"cannot check out {package.name}: {failure}") from None


def _holds_commit(bundle: Path, package: Package) -> bool:
    """Cloning hashes every object, so it proves the bundle."""
    if not bundle.is_file():
        return False
    with tempfile.TemporaryDirectory() as folder:
        try:
            _git("clone", "--quiet", "--bare", str(bundle), folder)
            return _git("-C", folder, "rev-parse", _BRANCH) == package.commit
        except Failure:
            return False


def _bundle(
    fetcher: Fetcher, package: Package, url: str, bundle: Path, trusted_hosts: Sequence[str]
) -> None:
    remote = url.removeprefix("git+").partition("#")[0].rpartition("@")[0]
    if fetcher.offline and not urls.is_local(remote):
        raise Failure("not tried, because of --offline")
    address, login = _without_login(urls.expand(remote))
    with tempfile.TemporaryDirectory() as folder, trust.child_environment(os.environ) as env:
        if trust.is_trusted_host(address, trusted_hosts):
            env["GIT_SSL_NO_VERIFY"] = "1"
        env |= login
        # The helper is for this host alone. The empty one keeps the user's from storing it.
        origin = "/".join(address.split("/")[:3])
        helpers = ("-c", "credential.helper=", "-c", f"credential.{origin}.helper={_HELPER}")
        asking = helpers if login else ()
        try:
            http.retrying(
                lambda: _git(*asking, "clone", "--quiet", "--bare", "--", address, folder, env=env)
            )
            if _git("-C", folder, "rev-list", "--ignore-missing", "-1", str(package.commit)) == "":
                fetch = ("fetch", "--quiet", "origin", str(package.commit))
                _git(*asking, "-C", folder, *fetch, env=env)
        except Failure as failure:
            raise Failure(urls.redact(str(failure), [remote])) from None
        _git("-C", folder, "update-ref", f"refs/heads/{_BRANCH}", str(package.commit))
        # Tags go along, since many projects take their version from them.
        tags = _git("-C", folder, "tag", "--merged", _BRANCH, "--format=%(refname)").split()
        _git("-C", folder, "bundle", "create", "--quiet", str(bundle), _BRANCH, *tags)


def _without_login(address: str) -> tuple[str, dict[str, str]]:
    """Every user of a host can read a program's arguments, so a password goes in variables."""
    parts = urlsplit(address)
    if parts.scheme not in ("http", "https") or parts.username is None:
        return address, {}
    login = {"ENVBUILD_GIT_USER": parts.username, "ENVBUILD_GIT_PASSWORD": parts.password or ""}
    bare = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
    return bare, {name: unquote(value) for name, value in login.items()}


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
