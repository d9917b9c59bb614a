"""Running uv, the resolver for Python indexes, for the target and never for the host."""

import json
import os
import re
import sys
import tempfile
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import parse_qs, unquote

from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from envbuild.errors import DownloadFailed, Unsatisfiable, last_lines
from envbuild.fetch import git, http, trust, uv_messages
from envbuild.fetch.fetcher import Fetcher
from envbuild.fetch.http import OFFLINE_HINT, WAYS_ON
from envbuild.fetch.metadata import ReleaseMetadata, parse_toml
from envbuild.fetch.notices import download_notice, expected_size
from envbuild.fetch.pace import ProgramPace
from envbuild.fetch.project_pages import has_secret_path
from envbuild.fetch.python_indexes import concealed
from envbuild.fetch.routed_index import RoutedIndex
from envbuild.fetch.routing import Router
from envbuild.fetch.target_python import is_free_threaded, target_markers
from envbuild.fetch.uv_messages import UnreadWheels, UvRefusal
from envbuild.lock.model import Lock, Package
from envbuild.model.build import all_build_settings, built_from_source, variable_values
from envbuild.model.requirements import canonical_name, setting_variables
from envbuild.util import urls
from envbuild.util.credentials import credentials_in
from envbuild.util.processes import Finished, run_program
from envbuild.util.urls import Location
from envbuild.util.versions import numbers

_FINDING = threading.Lock()
_MANYLINUX_MINORS = (17, 28, *range(31, 41))
_AS_LIST = ("--no-deps", "--format=pylock.toml")
_WHEEL_LINE = re.compile(
    r"[\w.-]+(\[.*\])? ?@ ?(?P<url>(http|\$)[^\s?#]*/(?P<file>[^\s?#/]+\.whl)(\?[^\s#]*)?)"
    r"(#(?P<fragment>\S*))?"
)
# uv's own downloads are announced from this size on. Smaller ones end before a notice would help.
_ANNOUNCED_BYTES = 1 << 20
# uv may run an sdist's build backend, so it gets only what it needs to reach an index or git.
_INHERITED = re.compile(
    r"PATH|HOME|USER|TMPDIR|LANG|LD_LIBRARY_PATH|NETRC|KRB5\w+|(GIT|SSH|SSL|XDG)_\w+|(?i:\w+_proxy)"
)
# What uv and git need may still be a secret. A backend's Python runs this first, and starts again
# without it. Only a backend gets VIRTUAL_ENV, so a credential helper of git's keeps its variables.
_WITHHOLDING = """\
import os, sys
if "VIRTUAL_ENV" in os.environ:
    kept = {{name: value for name, value in os.environ.items() if name not in {withheld!r}}}
    os.execve(sys.executable, sys.orig_argv, kept)
"""


class UvOutput(NamedTuple):
    """What a run of uv printed, with secrets taken out.

    `wanted` are the names that its solver met. `made_requests` is false if its cache had all.
    """

    output: str
    messages: str
    wanted: set[str]
    made_requests: bool


class OfferedFile(NamedTuple):
    """A wheel or sdist of a release. `url` has placeholders in place of variables' values."""

    url: str
    sha256: str | None
    size: int | None


class ChosenRelease(NamedTuple):
    """A release that uv chose, with all its files that may suit the target.

    `git_url` names the commit of one from git. `is_direct` means that a pip line names its file.
    `yanked` is the reason, which may be empty, or else None.
    """

    name: str
    version: str
    files: list[OfferedFile]
    has_wheels: bool
    is_direct: bool
    git_url: str | None
    yanked: str | None

    @property
    def pin(self) -> str:
        return f"{self.name}=={self.version}"


class Uv:
    """uv, set up for a lock's target and indexes. `python` replaces the lock's version.

    Its methods write their files to `folder`. They raise `UvRefusal` if there is no solution, and
    `DownloadFailed` if an index cannot be read. `compile` raises `UnreadWheels` rather than
    download a wheel for its metadata.
    """

    def __init__(self, fetcher: Fetcher, lock: Lock, python: str | None = None) -> None:
        self._fetcher = fetcher
        self._stack = lock.stack
        self.python = ".".join(map(str, numbers(python or lock.conda["python"].version)[:3]))
        self.is_free_threaded = is_free_threaded(lock)
        self.is_offline = fetcher.offline
        self.router = Router(fetcher, lock)
        self._routed = RoutedIndex(self.router, offline=fetcher.offline)
        self._stated_urls = self.router.indexes.stated_urls
        # The packages whose build settings rule out a wheel.
        self.from_source = built_from_source(lock.stack.build, lock.stack.pip)
        # What to believe of these releases, in place of what uv would read or build.
        self.metadata: dict[str, ReleaseMetadata] = {}
        self._without_needs: Collection[str] = ()
        self._may_stream = False
        # The names whose pages uv has just fetched.
        self._refreshed: set[str] = set()

    @contextmanager
    def assuming_no_needs(self, names: Collection[str]) -> Iterator[None]:
        """Within the block, uv reads no metadata of these names but what `metadata` has."""
        self._without_needs = names
        try:
            yield
        finally:
            self._without_needs = ()

    def let_stream(self, stop: UnreadWheels) -> None:
        """Let uv download wheels for their metadata from now on. Raise `stop` if that is no way."""
        if self._may_stream or self._fetcher.offline:
            raise stop
        self._may_stream = True

    def compile(
        self,
        folder: Path,
        requirements: Iterable[str],
        *options: str,
        first_index: str | None = None,
        wheels_only: bool = False,
        preferred: Sequence[str] = (),
    ) -> UvOutput:
        """Run `uv pip compile`.

        `first_index` is asked before the stack's own. The pins in `preferred` are kept where they
        fit.
        """
        command = [
            *self._compiling(wheels_only),
            *(["-o", "pins.txt"] if preferred else []),
            *options,
        ]
        lines = list(requirements)
        if self._refreshed and not (first_index or self.router.is_needed or self.is_offline):
            # uv would fetch every page again. Its cache will do if it needs only fresh ones.
            with suppress(UvRefusal, DownloadFailed):
                answer = self._run(folder, lines, [*command, "--offline"], None, preferred)
                pins = uv_messages.parse_pins(answer.output)[0]
                local = {name for name, pin in pins.items() if " @ file:" in pin}
                if not answer.made_requests and answer.wanted <= self._refreshed | local:
                    return answer
        answer = self._run(folder, lines, command, first_index, preferred)
        if not first_index:
            self._refreshed.update(re.findall(r"(?m)^([\w-]+)(?:\[.*\])?==", answer.output))
        return answer

    def install_here(self, folder: Path, requirements: Iterable[str], target: Path) -> None:
        """Install wheels for envbuild's own Python, in the directory `target`."""
        command = ["install", "-r", "requirements.in", f"--target={target}", "--only-binary=:all:"]
        self._run(folder, list(requirements), [*command, "--link-mode=copy"], None)

    def releases(
        self, folder: Path, lines: Iterable[str], *, wheels_only: bool = False
    ) -> list[ChosenRelease]:
        """Choose a release for each line, without its dependencies, and list its files."""
        found, direct, indexed = list[ChosenRelease](), list[str](), list[str]()
        for line in lines:
            if release := self._remote_wheel(line):
                found.append(release)
            else:
                (direct if re.search("[@/]", line) else indexed).append(line)
        answers = (
            [self._run(folder, direct, [*self._compiling(wheels_only), *_AS_LIST], None)]
            if direct
            else []
        )
        answers += [self._list_files(folder, indexed, wheels_only)] if indexed else []
        for answer in answers:
            reasons = uv_messages.yanked(answer.messages)
            entries = parse_toml(answer.output).get("packages", [])
            found += [self._release(entry, folder, reasons.get(entry["name"])) for entry in entries]
        return sorted(found, key=lambda release: release.name)

    def placeholders_in(self, url: str) -> str:
        """Return a file's URL with `${VAR}` wherever it has a variable's value."""
        return concealed(urls.with_placeholders(url, self._stated_urls), self._stated_urls)

    def _list_files(self, folder: Path, lines: list[str], wheels_only: bool) -> UvOutput:
        """Have uv list the files of the releases that it chooses from the indexes.

        It would download every file whose index states no hash. So it lists them from its cache,
        where it cannot, or else from the router's pages, which state a stand-in for each such hash.
        """
        command = self._compiling(wheels_only)
        if not self.router.is_needed:
            names = {canonical_name(re.split(r"[^\w.-]", line)[0]) for line in lines}
            if not (self._fetcher.offline or names <= self._refreshed):
                self.compile(folder, lines, "--no-deps", wheels_only=wheels_only)
            with suppress(UvRefusal, DownloadFailed):
                return self._run(folder, lines, [*command, *_AS_LIST, "--offline"], None)
        with self.router.standing_in_for_hashes():
            return self._run(folder, lines, [*command, *_AS_LIST], None)

    def _remote_wheel(self, line: str) -> ChosenRelease | None:
        """Return the release of a line that names a wheel by URL. uv would download it to hash."""
        found = _WHEEL_LINE.fullmatch(line)
        if not found or Location(found["url"]).resolved(self._fetcher.base).is_local:
            return None
        try:
            name, version = parse_wheel_filename(unquote(found["file"]))[:2]
        except InvalidWheelFilename:
            return None
        sha256 = parse_qs((found["fragment"] or "").lower()).get("sha256", [None])[0]
        file = OfferedFile(Location(self.placeholders_in(found["url"])).recorded, sha256, None)
        return ChosenRelease(
            name, str(version), [file], has_wheels=False, is_direct=True, git_url=None, yanked=None
        )

    def _release(self, entry: dict[str, Any], folder: Path, yanked: str | None) -> ChosenRelease:
        """Read one package of a pylock.toml, whose paths start at `folder`."""

        def url_of(table: dict[str, str]) -> str:
            return table.get("url") or Location.parse(table["path"], folder).text

        files = []
        sources = [entry[kind] for kind in ("sdist", "archive") if kind in entry]
        for file in [*entry.get("wheels", []), *sources]:
            url = Location(self.placeholders_in(url_of(file))).recorded
            files.append(OfferedFile(url, file.get("hashes", {}).get("sha256"), file.get("size")))
        git_url = None
        if vcs := entry.get("vcs"):
            part = f"#subdirectory={vcs['subdirectory']}" if vcs.get("subdirectory") else ""
            git_url = f"git+{Location(url_of(vcs)).recorded}@{vcs['commit-id']}{part}"
        return ChosenRelease(
            name=entry["name"],
            version=entry.get("version", ""),
            files=files,
            has_wheels=bool(entry.get("wheels")),
            is_direct="archive" in entry,
            git_url=git_url,
            yanked=yanked,
        )

    def _run(
        self,
        folder: Path,
        lines: list[str],
        command: list[str],
        first_index: str | None,
        preferred: Sequence[str] = (),
    ) -> UvOutput:
        """Run `uv pip COMMAND` on the requirements `lines`."""
        filled = (Location(line).with_login(self._stack.pip.texts).expanded() for line in lines)
        requirements, logins = git.logins_as_variables("".join(f"{line}\n" for line in filled))
        _write_private(folder / "requirements.in", requirements)
        env = self._environment(first_index) | self._configure(folder) | logins
        if command[0] == "compile" and not self._may_stream:
            env["UV_REQUIRE_METADATA_RANGE_REQUESTS"] = "1"
        argv = [_program(), "pip", command[0], *self._options(folder), *command[1:]]
        if "--offline" not in argv:
            argv.append("--offline" if self._fetcher.offline else "--refresh")

        relay = None if "--offline" in argv else self._relay

        def uv(env: dict[str, str]) -> Finished:
            (folder / "pins.txt").write_text("\n".join(preferred))  # uv writes its answer there.
            return _run_patiently(argv, folder, env | _kept_from_backends(folder, env), relay)

        done = self._routed.run(folder, env, uv) if self.router.is_needed else uv(env)
        said = uv_messages.without_trace(done.stderr)
        said = urls.redact(said, self._stated_urls).replace(str(folder), ".")
        if done.succeeded:
            self._fetcher.reporter.detail("\n".join(re.findall(r"(?m)^warning: .*", said)))
            output = urls.with_placeholders(done.stdout, self._stated_urls)
            wanted = uv_messages.trace(done.stderr).wanted
            return UvOutput(output, said, wanted, uv_messages.made_requests(done.stderr))
        refusal = UvRefusal(re.sub(r"(?m)^warning: .*\n| for split \(markers: .*\)", "", said))
        if self._fetcher.channels.python_mirror and refusal.lacks_build_tools and refusal.unbuilt:
            # A mirror lacks the build tools that conda supplies. envbuild's setuptools stands in.
            option = "--no-build-isolation-package=" + re.split("[= ]", refusal.unbuilt)[0]
            if option not in command:
                return self._run(folder, lines, [*command, option], first_index, preferred)
        raise self._failure(refusal, lines)

    def _relay(self, log: str) -> None:
        """Report the size of each large file that uv starts on: an sdist, or a tool to build it."""
        for url in uv_messages.requested_files(log):
            stated = self.placeholders_in(url)
            location = self.router.indexes.with_login(Location(stated))
            with suppress(http.Failure):  # uv meets it too, and reports it.
                size = expected_size(location, trust.trusted_hosts(self._stack.pip))
                if size is None or size > _ANNOUNCED_BYTES:
                    file = Package("", "", "pip", stated, {}, size=size)
                    self._fetcher.reporter.notice(download_notice([file], "for uv to read or run"))

    def _failure(self, refusal: UvRefusal, lines: list[str]) -> Exception:
        """Return the error for a failed run: the refusal itself, unless it has another cause."""
        said = str(refusal)
        if "--python-platform" in said:
            return Unsatisfiable(
                f"this uv cannot resolve for {self._stack.target.arch}",
                hint="install uv 0.13 or later beside envbuild",
            )
        unread = uv_messages.unread_wheels(said)
        if not (unread or uv_messages.is_network_fault(said)):
            return refusal
        hint = OFFLINE_HINT if self._fetcher.offline else WAYS_ON
        if self._fetcher.channels.python_mirror and re.search(r"https?://|git\+", " ".join(lines)):
            hint = "a pip line that names a URL or git can be locked only where that is reached"
        text = f"cannot read a Python index:\n{last_lines(said)}"
        return UnreadWheels(text, unread, hint) if unread else DownloadFailed(text, hint=hint)

    def _compiling(self, wheels_only: bool) -> list[str]:
        """Return the start of a command that resolves for the target."""
        binary = ["--only-binary=:all:"] if wheels_only else self._binary_options()
        return ["compile", "requirements.in", "--no-header", *self._target_options(), *binary]

    def _target_options(self) -> list[str]:
        """Return the options that name the target's Python and platform.

        uv knows only some glibc versions. It gets the next, and callers check each file.
        """
        if self.is_free_threaded:  # uv has no name for this ABI, so it gets every wheel.
            return [f"--python-version={self.python}", "--universal"]
        target = self._stack.target
        later = [minor for minor in _MANYLINUX_MINORS if (2, minor) >= numbers(target.glibc)[:2]]
        minor = min(later, default=_MANYLINUX_MINORS[-1])
        platform = f"{target.arch}-manylinux_2_{minor}"
        return [f"--python-version={self.python}", f"--python-platform={platform}"]

    def _binary_options(self) -> list[str]:
        options = []
        for line in self._stack.pip.options("--no-binary", "--only-binary"):
            options += [f"{line.option}={name}" for name in line.value.split(",")]
        return options + [f"--no-binary={name}" for name in sorted(self.from_source)]

    def _options(self, folder: Path) -> list[str]:
        """Return the options that every command gets."""
        # uv's cache keeps the paths of URLs and the settings of builds, and so a secret in them.
        is_secret = any(has_secret_path(x) or setting_variables(x) for x in self._stated_urls)
        cache, is_routed = self._fetcher.cache, self.router.is_needed
        is_private = is_secret or not cache.is_writable(cache.uv)
        return [
            *("--python", sys.executable),
            *(() if self.is_free_threaded else ["--config-file=uv.toml"]),
            *("--color=never", "--no-progress", "--system-certs"),
            f"--cache-dir={folder / 'uv' if is_private else cache.uv}",
            *(["--prerelease=allow"] if self._stack.pip.has("--pre") else []),
            *(["--no-index"] if self._stack.pip.has("--no-index") and not is_routed else []),
            *(f"--trusted-host={host}" for host in trust.trusted_hosts(self._stack.pip)),
        ]

    def _configure(self, folder: Path) -> dict[str, str]:
        """Write the settings, and return the variables that make uv read no others."""
        if not self.is_free_threaded:
            _write_private(folder / "uv.toml", self._settings())
            return {}
        # uv takes `environments` only from a project that it finds by itself.
        markers = target_markers(self.python, self._stack.target.arch).items()
        only = _toml([" and ".join(f"{name} == '{value}'" for name, value in markers)])
        text = f"[tool.uv]\nenvironments = {only}\n{self._settings()}"
        _write_private(folder / "pyproject.toml", text)
        own = Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"))
        (config := folder / "config").mkdir(exist_ok=True)
        with suppress(FileExistsError):
            (config / "git").symlink_to(own / "git")
        return {"XDG_CONFIG_HOME": str(config), "UV_NO_SYSTEM_CONFIG": "1"}

    def _settings(self) -> str:
        """Return the text of uv's configuration file."""
        builds = all_build_settings(self._stack.build, self._stack.pip).items()
        settings = {
            # The router does the looking further, and needs its server to be asked first.
            "index-strategy": "first-index" if self.router.is_needed else "unsafe-first-match",
            # uv asks these for no name. They give it the credentials for the files on their hosts.
            "index": [
                {"name": f"credentials-{number}", "url": url, "explicit": True}
                for number, url in enumerate(self.router.indexes.expanded_with_logins())
                if self.router.is_needed
            ],
            "dependency-metadata": [
                {"name": m.name, "version": m.version}
                | {"requires-dist": m.requires, "provides-extra": m.extras}
                for m in self.metadata.values()
            ]
            + [{"name": name} for name in sorted(self._without_needs)],
            "extra-build-dependencies": {name: each.requires for name, each in builds},
            # A value that refers to the environment has no meaning before it exists.
            "extra-build-variables": {
                name: {k: v for k, v in each.env if "${" not in v} for name, each in builds
            },
            "config-settings-package": {
                name: each.filled(variable_values(name, self._stack.pip)).backend_settings
                for name, each in builds
            },
        }
        return "".join(f"{key} = {_toml(value)}\n" for key, value in settings.items())

    def _environment(self, first_index: str | None) -> dict[str, str]:
        """Return uv's variables. Index URLs travel here, where other users cannot read them."""
        env = {name: value for name, value in os.environ.items() if _INHERITED.fullmatch(name)}
        env |= {"UV_PYTHON_DOWNLOADS": "never", "UV_NO_WRAP": "1", "UV_HTTP_RETRIES": "2"}
        env |= uv_messages.TRACING
        for index in () if self.router.is_needed else self.router.indexes.usual:
            env["UV_FIND_LINKS" if index.is_flat else "UV_INDEX_URL"] = index.location.expanded()
        return env | ({"UV_INDEX": first_index} if first_index else {})


def find_files(fetcher: Fetcher, lock: Lock, packages: Sequence[Package]) -> dict[str, str]:
    """Return the URL at which today's indexes offer each file of these releases, by file name."""
    if not packages:
        return {}
    uv = Uv(fetcher, lock)
    if uv.router.is_needed:
        with ThreadPoolExecutor(8) as pool:
            placed = zip(packages, pool.map(uv.router.find, packages), strict=True)
        return {p.filename: Location(uv.placeholders_in(u)).recorded for p, u in placed if u}
    uv.from_source = set()  # An earlier release may have locked their wheels.
    found = {}
    pending = list(packages)
    while pending:
        # uv takes one version of a name at a time, and a build tool may repeat a name.
        batch = {package.name: package for package in pending}
        pending = [package for package in pending if package not in batch.values()]
        pins = [f"{package.name}=={package.version}" for package in batch.values()]
        with tempfile.TemporaryDirectory() as folder:
            try:
                releases = uv.releases(Path(folder), pins)
            except UvRefusal as refusal:
                raise DownloadFailed(
                    f"the Python index lacks a locked package:\n{last_lines(str(refusal))}",
                    hint="name an index that has it under `pypi:` in channels.yaml",
                ) from None
        for release in releases:
            for file in release.files:
                found[Package("", "", "pip", file.url, {}).filename] = file.url
    return found


def unseen_wheels(lock: Lock) -> str:
    """Return what to add to "there is no wheel" if uv cannot see all that fit, or else ""."""
    newest = _MANYLINUX_MINORS[-1]
    if is_free_threaded(lock) or numbers(lock.stack.target.glibc)[:2] <= (2, newest):
        return ""
    return f"uv cannot choose a wheel that needs a glibc newer than 2.{newest}"


def _run_patiently(
    argv: list[str], folder: Path, env: dict[str, str], follow: Callable[[str], None] | None
) -> Finished:
    """Run uv again while an index is busy or failing. By itself, it gives up within seconds."""
    runs: list[Finished] = []

    def attempt() -> None:
        with trust.child_environment(env) as trusting:
            watch = ProgramPace().watch
            runs.append(run_program(argv, cwd=folder, env=trusting, watch=watch, follow=follow))
        said = "" if runs[-1].succeeded else uv_messages.without_trace(runs[-1].stderr)
        if status := uv_messages.passing_status(said):
            raise http.refusal(status)

    with suppress(http.Failure):  # The last run's own message says more.
        http.retrying(attempt)
    return runs[-1]


def _kept_from_backends(folder: Path, env: dict[str, str]) -> dict[str, str]:
    """Return the variables that keep the credentials in `env` from a backend that uv runs."""
    secret = credentials_in(os.environ | env)
    withheld = ["PYTHONPATH", *(name for name in env if name in secret or name.startswith("UV_"))]
    (startup := folder / "startup").mkdir(exist_ok=True)
    (startup / "sitecustomize.py").write_text(_WITHHOLDING.format(withheld=withheld))
    return {"PYTHONPATH": str(startup)}


def _write_private(file: Path, text: str) -> None:
    file.touch(0o600)
    file.write_text(text)


def _toml(value: object) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_toml(k)} = {_toml(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False)


def _program() -> str:
    from uv import find_uv_bin

    with _FINDING:  # It reads sysconfig, whose first use is not safe from two threads.
        return find_uv_bin()
