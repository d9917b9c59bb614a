"""The pip half of a lock. What conda supplies is fixed, and is never installed twice."""

import re
import tempfile
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from envbuild.errors import Unsatisfiable, last_lines
from envbuild.fetch.fetcher import Fetcher
from envbuild.fetch.pypi import Refusal, Uv
from envbuild.lock.model import Lock, Package
from envbuild.model.requirements import DEAD_NAMES, canonical_name
from envbuild.solve.pip.files import Inspected, inspect
from envbuild.solve.pip.kept_files import kept_address, kept_file
from envbuild.solve.pip.provided import conda_distributions, write_stubs
from envbuild.solve.pip.request import PipRequest, Wanted
from envbuild.util import urls

_MAX_ROUNDS = 40
# An sdist must be built against the very copies that it will run with.
_NEVER_BUILD_TOOLS = {"numpy", "oldest-supported-numpy", "torch", "tensorflow"}


def solve_pip(
    fetcher: Fetcher,
    lock: Lock,
    previous: Lock | None,
    updates: Sequence[str],
    *,
    ignoring: Collection[str] = (),
) -> Lock:
    """`ignoring` names distributions to resolve as if conda did not supply them."""
    with tempfile.TemporaryDirectory(prefix="envbuild-pip-") as folder:
        return _Resolution(fetcher, lock, previous, Path(folder), ignoring).run(updates)


class _Resolution:
    def __init__(
        self,
        fetcher: Fetcher,
        lock: Lock,
        previous: Lock | None,
        folder: Path,
        ignoring: Collection[str],
    ) -> None:
        self._fetcher, self._lock, self._previous, self._folder = fetcher, lock, previous, folder
        self._request = PipRequest(lock)
        self._uv = Uv(fetcher, lock)
        self._refuse_dead_names()
        supplied = conda_distributions(fetcher, lock)
        self._provided = {name: by for name, by in supplied.items() if name not in ignoring}
        self._stubs = write_stubs(folder / "conda", self._provided)
        self._excluded: dict[str, str] = {}
        self._inspected: dict[str, Inspected] = {}

    def run(self, updates: Sequence[str]) -> Lock:
        moving = {canonical_name(Requirement(update).name) for update in updates}
        kept = (
            {n: p for n, p in self._previous.pip.items() if n not in moving}
            if self._previous
            else {}
        )
        lines = [self._line(wanted, kept) for wanted in self._request.wanted]
        try:
            found, needs = self._resolve_with_minimal_changes(lines, kept, moving, list(updates))
        except Refusal as refusal:
            raise self._explained(str(refusal)) from None
        packages = [_with_dependencies(item, needs, self._request) for item in found.values()]
        used = {name for names in needs.values() for name in names}
        sources = [item for item in found.values() if item.package.needs_build]
        return replace(
            self._lock,
            packages=self._lock.packages + tuple(sorted(packages, key=lambda p: p.name)),
            provided={name: by for name, by in sorted(self._provided.items()) if name in used},
            build_tools={item.package.name: self._build_tools(item, found) for item in sources},
        )

    def _line(self, wanted: Wanted, kept: dict[str, Package]) -> str:
        """A requirement for uv. A branch that was locked stays at its commit."""
        was_locked = self._previous and wanted.line in self._previous.stack.pip
        if was_locked and "git+" in wanted.text:
            remote = re.split(r"(?<!/)@[^/]*$|#", wanted.text[wanted.text.index("git+") :])[0]
            for package in kept.values():
                if package.url.startswith(f"{remote}@") and wanted.name in (None, package.name):
                    return (
                        f"{wanted.text.partition('git+')[0] or f'{package.name} @ '}{package.url}"
                    )
        return re.sub(
            r"(^|@ ?)(\./[^;]*)",
            lambda m: m[1] + urls.as_url(m[2].strip(), self._fetcher.base),
            wanted.text,
        )

    def _resolve_with_minimal_changes(
        self, lines: list[str], kept: dict[str, Package], moving: set[str], limits: list[str]
    ) -> tuple[dict[str, Inspected], dict[str, list[str]]]:
        pins = [f"{p.name}=={p.version}" for p in kept.values() if p.name not in self._provided]
        if moving and pins:
            furthest = _parse(self._compile(lines, limits, []))[0]
            limits = [
                *limits,
                *(furthest[name] for name in moving if "==" in furthest.get(name, "")),
            ]
        if pins:
            with suppress(Refusal):
                return self._resolve(lines, [*limits, *pins], pins, kept)
        return self._resolve(lines, limits, pins, kept)

    def _resolve(
        self, lines: list[str], limits: list[str], preferred: list[str], kept: dict[str, Package]
    ) -> tuple[dict[str, Inspected], dict[str, list[str]]]:
        """uv ignores upper bounds in Requires-Python, so each round rules out what broke one."""
        for _ in range(_MAX_ROUNDS):
            try:
                pins, needs = _parse(self._compile(lines, limits, preferred))
            except Refusal as refusal:
                unbuilt = re.search(r"Failed to build `([\w.-]+==[^`]+)`", str(refusal))
                if unbuilt and self._rule_out(self._files([unbuilt[1]], {})):
                    continue
                raise
            found = self._files(
                [pin for name, pin in pins.items() if name not in self._provided], kept
            )
            if not self._rule_out(found):
                return found, needs
        raise Refusal(f"gave up after {_MAX_ROUNDS} rounds of ruling out versions")

    def _compile(
        self, lines: list[str], limits: list[str], preferred: list[str], *options: str
    ) -> str:
        ruled_out = [pin.replace("==", "!=") for pin in self._excluded]
        constraints = [*self._stubs, *self._request.constraints, *limits, *ruled_out]
        (self._folder / "constraints.txt").write_text("\n".join(constraints))
        (self._folder / "pins.txt").write_text("\n".join(preferred))
        return self._uv.compile(
            self._folder, lines, "-c", "constraints.txt", "-o", "pins.txt", *options
        )

    def _files(self, pins: list[str], kept: dict[str, Package]) -> dict[str, Inspected]:
        old_lines = (self._previous or self._lock).stack.pip
        chosen = [
            kept_file(entry, self._request, self._folder, kept, old_lines)
            for entry in (self._uv.files(self._folder, pins) if pins else [])
        ]
        new = [package for package in chosen if package.url not in self._inspected]
        with ThreadPoolExecutor(8) as pool:
            results = pool.map(lambda package: inspect(self._fetcher, self._request, package), new)
            self._inspected.update(zip((package.url for package in new), results, strict=True))
        return {p.name: kept_address(self._fetcher, self._inspected[p.url], kept) for p in chosen}

    def _rule_out(self, found: dict[str, Inspected]) -> bool:
        before = len(self._excluded)
        for package, metadata, _ in found.values():
            required = metadata["Requires-Python"] or ""
            with suppress(InvalidSpecifier):
                if not SpecifierSet(required).contains(self._uv.python):
                    pin = f"{package.name}=={package.version}"
                    if pin in self._excluded:  # It is named by URL, so there is no other.
                        raise Refusal(pin)
                    self._excluded[pin] = required
        return len(self._excluded) > before

    def _build_tools(self, source: Inspected, found: dict[str, Inspected]) -> tuple[Package, ...]:
        """Lock the wheels that an sdist's build needs and the environment lacks."""
        name = source.package.name
        has = {n: version for n, (_, version) in self._provided.items()}
        has |= {
            n: item.package.version for n, item in found.items() if not item.package.needs_build
        }
        lacking = {}
        for requirement in _requirements(source.build_requires):
            tool = canonical_name(requirement.name)
            is_met = tool in has and requirement.specifier.contains(has[tool], prereleases=True)
            if not is_met and tool not in _NEVER_BUILD_TOOLS and self._request.applies(requirement):
                lacking[str(requirement)] = tool
        if not lacking:
            return ()
        old = self._previous.build_tools.get(name, ()) if self._previous else ()
        (self._folder / "pins.txt").write_text("\n".join(f"{p.name}=={p.version}" for p in old))
        try:
            pins = _parse(self._uv.compile(self._folder, lacking, "-o", "pins.txt"))[0]
            needed = [pin for tool, pin in pins.items() if tool not in _NEVER_BUILD_TOOLS]
            tools = [
                item.package for item in self._files(needed, {p.name: p for p in old}).values()
            ]
            fault = ", ".join(f"{tool.name} has no wheel" for tool in tools if tool.needs_build)
        except Refusal as refusal:
            fault = " ".join(str(refusal).split())
        if fault:
            raise Unsatisfiable(
                f"{name} must be built, which needs {', '.join(lacking)}: {fault}",
                hint=f"take {name}, or these tools, from conda under `dependencies`",
            )
        return tuple(sorted(tools, key=lambda tool: tool.name))

    def _refuse_dead_names(self) -> None:
        for wanted in self._request.wanted:
            if wanted.name in DEAD_NAMES and "@" not in wanted.text:
                raise Unsatisfiable(
                    f"'{wanted.name}' is a dead name on PyPI: it no longer installs",
                    place=self._lock.stack.places.get(wanted.line),
                    hint=f"write {DEAD_NAMES[str(wanted.name)]} in its place",
                )

    def _explained(self, said: str) -> Unsatisfiable:
        mentioned = {canonical_name(word.rstrip(".")) for word in re.findall(r"[\w.-]+", said)}
        lines = [
            f"{pin} has Requires-Python {required}, and the lock has Python {self._uv.python}"
            for pin, required in self._excluded.items()
            if pin.partition("==")[0] in mentioned
        ][:3]
        target = self._lock.stack.target
        lines.append(
            f"the pip packages cannot be resolved for Python {self._uv.python} on "
            f"{target.arch} with glibc {target.glibc}:"
        )
        lines.append(last_lines("\n".join(said.strip().splitlines()[:12]), 12))
        in_the_way = {
            name: supplier
            for name, supplier in self._provided.items()
            if re.search(rf"(?<![\w-]){re.escape(name)}[<>=!~\[]", said)
        }
        lines += [
            f"  conda supplies {name} {version} (its package {by}), which pip may not replace"
            for name, (by, version) in in_the_way.items()
        ]
        hints = [
            f"{name} is a dead name: use {DEAD_NAMES[name]}"
            for name in DEAD_NAMES
            if f"`{name}=" in said
        ]
        if in_the_way:
            names = ", ".join(by for by, _ in in_the_way.values())
            hints.append(f"give the version of {names} that you need under `dependencies`")
        return Unsatisfiable("\n".join(lines), hint="; ".join(hints), details=said)


def _parse(output: str) -> tuple[dict[str, str], dict[str, list[str]]]:
    """uv's pins by name, and the names that each one needs. The recipe's own are under ""."""
    pins: dict[str, str] = {}
    needs: dict[str, list[str]] = {}
    name = ""
    for line in output.splitlines():
        if note := re.fullmatch(r"\s+#\s+(?:via\s*)?(.*)", line):
            if note[1] and not note[1].startswith(("-c ", "--")):
                needs.setdefault(
                    "" if note[1].startswith("-r ") else note[1].split()[0], []
                ).append(name)
        elif line.strip() and not line.startswith("#"):
            name = canonical_name(re.split(r"[\s=@\[]", line)[0])
            pins[name] = line.strip()
    return pins, needs


def _requirements(lines: Sequence[str]) -> list[Requirement]:
    found = []
    for line in lines:
        with suppress(InvalidRequirement):
            found.append(Requirement(line))
    return found


def _with_dependencies(
    item: Inspected, needs: dict[str, list[str]], request: PipRequest
) -> Package:
    """uv says which dependencies apply; the metadata says at which versions."""
    specifiers = {
        canonical_name(requirement.name): str(requirement.specifier)
        for requirement in _requirements(item.metadata.get_all("Requires-Dist", []))
        if request.applies(requirement)
    }
    names = sorted(needs.get(item.package.name, []))
    return item.package._replace(dependencies={name: specifiers.get(name) or "*" for name in names})
