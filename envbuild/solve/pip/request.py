"""A stack's pip lines, read for its target."""

import re
from functools import cached_property
from typing import NamedTuple

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.tags import Tag, compatible_tags, cpython_tags

from envbuild.fetch.target_python import is_free_threaded, target_markers
from envbuild.lock.model import Lock
from envbuild.model.build import built_from_source
from envbuild.model.requirements import canonical_name, config_settings, split_hashes
from envbuild.model.stack import Stack
from envbuild.util.versions import numbers


class Wanted(NamedTuple):
    """`name` is None for a bare URL or path, which tells its name only when it is read."""

    line: str
    text: str
    name: str | None
    specifier: SpecifierSet
    hashes: list[str]
    is_plain: bool  # A name and versions alone, so the lock can show whether it is met.


def is_barred_from_wheels(name: str, stack: Stack) -> bool:
    named = {
        canonical_name(part.strip())
        for line in stack.pip
        if line.startswith("--no-binary ")
        for part in line.partition(" ")[2].split(",")
    }
    return not (named | built_from_source(stack.build, stack.pip)).isdisjoint((name, ":all:"))


class PipRequest:
    """`lock` holds the conda half at least, which fixes the Python."""

    def __init__(self, lock: Lock) -> None:
        self.lock = lock
        self.python = numbers(lock.conda["python"].version)[:3]
        lines = lock.stack.pip
        self.wanted = [w for line in lines if not line.startswith("-") and (w := self._read(line))]
        self.constraints = [
            split_hashes(line.partition(" ")[2])[0]
            for line in lines
            if line.startswith("--constraint ")
        ]

    @cached_property
    def markers(self) -> dict[str, str]:
        return target_markers(".".join(map(str, self.python)), self.lock.stack.target.arch)

    @cached_property
    def tag_ranks(self) -> dict[Tag, int]:
        """The wheel tags that the target takes. The best has the lowest rank."""
        target = self.lock.stack.target
        aliases = {17: "manylinux2014", 12: "manylinux2010", 5: "manylinux1"}
        platforms = []
        for minor in range((*numbers(target.glibc), 0)[1], 4, -1):
            names = (f"manylinux_2_{minor}", aliases.get(minor))
            platforms += [f"{name}_{target.arch}" for name in names if name]
        platforms.append(f"linux_{target.arch}")
        version = self.python[:2]
        interpreter = "cp" + "".join(map(str, version))
        threading = "t" if is_free_threaded(self.lock) else ""
        abi = interpreter + ("m" if version < (3, 8) else threading)
        tags = [
            *cpython_tags(version, [abi], platforms),
            *compatible_tags(version, interpreter, platforms),
        ]
        return {tag: rank for rank, tag in reversed(list(enumerate(tags)))}

    @property
    def other_implementation(self) -> str | None:
        """The Python's name, where it is not CPython."""
        abi = self.lock.conda.get("python_abi")
        signs = [self.lock.conda["python"].build, abi.build if abi else ""]
        signs += self.lock.conda["python"].dependencies
        found = re.search("pypy|graalpy", " ".join(signs))
        return {"pypy": "PyPy", "graalpy": "GraalPy"}[found[0]] if found else None

    def allowed_hashes(self, name: str) -> set[str]:
        return {digest.lower() for w in self.wanted if w.name == name for digest in w.hashes}

    def applies(self, requirement: Requirement, extra: str = "") -> bool:
        return requirement.marker is None or requirement.marker.evaluate(
            self.markers | {"extra": extra}
        )

    def faults(self, locked_lines: tuple[str, ...]) -> list[str]:
        """Where the lock, which was made for `locked_lines`, does not meet these lines."""
        lock = self.lock
        faults = []
        for line in sorted(set(lock.stack.pip) ^ set(locked_lines)):
            wanted = None if line.startswith("-") else self._read(line)
            if line.startswith("-") or (wanted and not wanted.is_plain):
                # An earlier release filled variables into the settings.
                shown = f"{split_hashes(line)[0]} -C ..." if config_settings(line) else line
                change = "removed" if line in locked_lines else "added"
                faults.append(f"the pip line '{shown}' was {change}")
        for wanted in (wanted for wanted in self.wanted if wanted.name):
            name = str(wanted.name)
            version = (
                lock.pip[name].version if name in lock.pip else lock.provided.get(name, ("", ""))[1]
            )
            if not version:
                faults.append(f"the recipe needs {wanted.text} from pip, which the lock lacks")
            elif not wanted.specifier.contains(version, prereleases=True):
                faults.append(f"the recipe needs {wanted.text}, and the lock has {name} {version}")
        return faults

    def locked_roots(self) -> list[str]:
        if any(wanted.name is None for wanted in self.wanted):
            return list(self.lock.pip)
        for_extras = [name for names in self.lock.extra_needs.values() for name in names]
        return [*(str(wanted.name) for wanted in self.wanted), *for_extras]

    def _read(self, line: str) -> Wanted | None:
        text, hashes = split_hashes(line)
        try:
            requirement = Requirement(text)
        except InvalidRequirement:
            egg = re.search(r"[#&]egg=([\w.-]+)", text)
            return Wanted(
                line, text, canonical_name(egg[1]) if egg else None, SpecifierSet(), hashes, False
            )
        if not self.applies(requirement):
            return None
        requirement.marker = None
        is_plain = not (requirement.url or requirement.extras or hashes or config_settings(line))
        name = canonical_name(requirement.name)
        return Wanted(line, str(requirement), name, requirement.specifier, hashes, is_plain)
