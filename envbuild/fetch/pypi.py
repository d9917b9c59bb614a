"""uv as the client of Python indexes, set up for the target and never for the host."""

import os
import re
import sys
import tempfile
import threading
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from envbuild.errors import BadInput, DownloadFailed, Unsatisfiable, last_lines
from envbuild.fetch.fetcher import Fetcher
from envbuild.fetch.http import OFFLINE_HINT, WAYS_ON
from envbuild.lock.model import Lock, Package
from envbuild.model.requirements import LOCATION_OPTIONS
from envbuild.util import urls
from envbuild.util.processes import run_program
from envbuild.util.versions import numbers

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

parse_toml = tomllib.loads

_FINDING = threading.Lock()
_MANYLINUX_MINORS = (17, 28, *range(31, 41))
_PASSED_ON = {"--pre": "--prerelease=allow", "--no-index": "--no-index"}
_NETWORK_FAULT = re.compile(
    "Failed to (fetch|download)(?! and build)|error sending request|Git operation failed"
    "|[Nn]etwork (connectivity is|was) disabled|could not be queried"
)
_LACKS_BUILD_TOOLS = re.compile(
    r"build `([\w.-]+)[^`]*`\s+cause: Failed to resolve requirements from"
)


class Refusal(Exception):
    """uv found no answer. The text is its own explanation."""


class Uv:
    def __init__(self, fetcher: Fetcher, lock: Lock) -> None:
        self._fetcher = fetcher
        self._stack = lock.stack
        self.python = ".".join(map(str, numbers(lock.conda["python"].version)[:3]))
        self._locations = list(self._index_options())
        self._cutoff = lock.stack.exclude_newer

    def compile(self, folder: Path, requirements: Iterable[str], *options: str) -> str:
        (folder / "requirements.in").touch(0o600)
        lines = list(requirements)
        text = "".join(
            f"{urls.expand(urls.with_credentials(line, self._stack.pip))}\n" for line in lines
        )
        (folder / "requirements.in").write_text(text)
        command = [
            _program(),
            "pip",
            "compile",
            "requirements.in",
            *self._options(folder),
            *options,
        ]
        done = run_program(command, cwd=folder, env=self._environment())
        secrets = self._stated_urls
        said = urls.redact(done.stderr, secrets).replace(str(folder), ".")
        if self._cutoff and re.search("missing an upload date|has no publish time", said):
            self._fetcher.reporter.warning(
                "exclude_newer does not apply to pip: an index states no dates"
            )
            self._cutoff = None
            return self.compile(folder, lines, *options)
        if done.returncode == 0:
            self._pass_on_warnings(said)
            return urls.unexpand(done.stdout, secrets)
        said = re.sub(r"(?m)^warning: .*\n", "", said)
        if "--python-platform" in said:
            raise Unsatisfiable(
                f"this uv cannot resolve for {self._stack.target.arch}",
                hint="install uv 0.13 or later beside envbuild",
            )
        mirror = self._fetcher.channels.pypi_mirror
        if mirror and (unbuilt := _LACKS_BUILD_TOOLS.search(said)):
            # A mirror lacks the build tools that conda supplies. envbuild's setuptools stands in.
            option = f"--no-build-isolation-package={unbuilt[1]}"
            if option not in options:
                return self.compile(folder, lines, *options, option)
        if _NETWORK_FAULT.search(" ".join(said.split())):
            hint = OFFLINE_HINT if self._fetcher.offline else WAYS_ON
            if mirror and any(re.search(r"https?://|git\+", line) for line in lines):
                hint = "a pip line that names a URL or git can be locked only where that is reached"
            raise DownloadFailed(f"cannot read a Python index:\n{last_lines(said)}", hint=hint)
        raise Refusal(said)

    def files(self, folder: Path, pins: Iterable[str]) -> list[dict[str, Any]]:
        """For exact requirements, uv's pylock entries: each with its wheels and sdist."""
        entries = parse_toml(self.compile(folder, pins, "--no-deps", "--format", "pylock.toml"))
        packages: list[dict[str, Any]] = entries.get("packages", [])
        for entry in packages:
            files = [
                *entry.get("wheels", []),
                *(entry[k] for k in ("sdist", "archive") if k in entry),
            ]
            for file in files:
                file["url"] = file.get("url") or urls.as_url(file["path"], folder)
            entry["files"] = files
        return packages

    @property
    def _stated_urls(self) -> list[str]:
        return [*self._stack.pip, *(url for _, url in self._locations)]

    def _pass_on_warnings(self, said: str) -> None:
        lacking = (
            r"package `([\w.-]+) @ file://\./conda/[^`]*` does not have an extra named `([^`]*)`"
        )
        for name, extra in re.findall(lacking, said):
            self._fetcher.reporter.warning(
                f"conda supplies {name}, so its extra '{extra}' adds nothing: list what "
                "you need of it"
            )
        self._fetcher.reporter.detail("\n".join(re.findall(r"(?m)^warning: .*", said)))

    def _index_options(self) -> Iterable[tuple[str, str]]:
        own = self._fetcher.channels.pypi_index
        if own:
            yield "--index-url", own
        for line in self._stack.pip:
            option, _, value = line.partition(" ")
            if option in LOCATION_OPTIONS:
                url = urls.as_url(value, self._fetcher.base)
                is_gone = urls.is_local(url) and not urls.local_path(url).exists()
                # A mirror has taken over from what cannot be reached.
                if self._fetcher.channels.pypi_mirror and (
                    is_gone or (self._fetcher.offline and not urls.is_local(url))
                ):
                    continue
                if is_gone and "${" not in url:
                    raise BadInput(f"there is no '{value}'", place=self._stack.places.get(line))
                yield option, value if "://" in value else url

    def _options(self, folder: Path) -> list[str]:
        # uv's cache keeps the paths of URLs, and so a secret that stands in one.
        is_secret = any(re.search(r"://[^/\s]*/\S*\$\{|/t/", url) for url in self._stated_urls)
        target = self._stack.target
        usable = [minor for minor in _MANYLINUX_MINORS if (2, minor) <= numbers(target.glibc)]
        options = [
            *("--python", sys.executable, "--python-version", self.python),
            f"--python-platform={target.arch}-manylinux_2_{max(usable, default=17)}",
            *("--no-config", "--no-header", "--color=never", "--no-progress", "--system-certs"),
            # As pip does, look further where the first index has the name but no fitting version.
            "--index-strategy=unsafe-first-match",
            f"--cache-dir={folder / 'uv' if is_secret else self._fetcher.cache.uv}",
            "--offline" if self._fetcher.offline else "--refresh",
        ]
        for line in self._stack.pip:
            option, _, value = line.partition(" ")
            if option in _PASSED_ON:
                options.append(_PASSED_ON[option])
            elif option in ("--no-binary", "--only-binary", "--trusted-host"):
                options += [f"{option}={part}" for part in value.split(",")]
        if self._cutoff:
            options.append(f"--exclude-newer={self._cutoff}")
        return options

    def _environment(self) -> dict[str, str]:
        """Index URLs travel here, where other users cannot read a secret in them."""
        env = {k: v for k, v in os.environ.items() if not k.startswith(("UV_", "PIP_", "CONDA_"))}
        env |= {"UV_PYTHON_DOWNLOADS": "never", "UV_NO_WRAP": "1", "UV_HTTP_RETRIES": "2"}
        for option, separator in zip(LOCATION_OPTIONS, (None, " ", ","), strict=True):
            if given := [urls.expand(url) for name, url in self._locations if name == option]:
                variable = "UV_" + option[2:].upper().replace("-", "_")
                env[variable] = separator.join(given) if separator else given[-1]
        return env


def find_files(fetcher: Fetcher, lock: Lock, packages: Sequence[Package]) -> dict[str, str]:
    """The URL at which today's indexes offer each file of these releases, by file name."""
    found = {}
    pending = list(packages)
    while pending:
        # uv takes one version of a name at a time, and a build tool may repeat a name.
        batch = {package.name: package for package in pending}
        pending = [package for package in pending if package not in batch.values()]
        pins = [f"{package.name}=={package.version}" for package in batch.values()]
        with tempfile.TemporaryDirectory() as folder:
            try:
                entries = Uv(fetcher, lock).files(Path(folder), pins)
            except Refusal as refusal:
                raise DownloadFailed(
                    f"the Python index lacks a locked package:\n{last_lines(str(refusal))}",
                    hint="name an index that has it under `pypi:` in channels.yaml",
                ) from None
        for file in (file for entry in entries for file in entry["files"]):
            url = urls.without_secrets(file["url"])
            found[Package("", "", "pip", url, {}).filename] = url
    return found


def _program() -> str:
    from uv import find_uv_bin

    with _FINDING:  # It reads sysconfig, whose first use is not safe from two threads.
        return find_uv_bin()
