"""A stack's pip lines, read for its target."""

import re
from copy import copy
from functools import cached_property
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.tags import Tag, compatible_tags, cpython_tags

from envbuild.fetch.target_python import is_free_threaded, target_markers
from envbuild.lock.model import Lock
from envbuild.model.build import built_from_source
from envbuild.model.requirements import (
    PipLine,
    PipRequirements,
    canonical_name,
)
from envbuild.model.stack import Stack
from envbuild.util.versions import numbers


class TargetRequirement(NamedTuple):
    """A pip line that applies to the target. `text` is the line without its marker and options."""

    line: PipLine
    text: str
    name: str | None  # A bare URL or path tells its name only when it is read.
    specifier: SpecifierSet
    is_plain: bool  # A name and versions alone, so the lock can show whether it is met.


def is_barred_from_wheels(name: str, stack: Stack) -> bool:
    """Return whether `--no-binary` or build settings make the package be built from source."""
    barred = set(map(canonical_name, stack.pip.listed("--no-binary")))
    barred |= built_from_source(stack.build, stack.pip)
    return name in barred or ":all:" in barred


class PipRequest:
    """What a stack asks of pip. `lock` needs only its conda half, which fixes the Python."""

    def __init__(self, lock: Lock) -> None:
        self.lock = lock
        self.python = numbers(lock.conda["python"].version)[:3]
        self.wanted = list(filter(None, map(self._read, lock.stack.pip.requirements)))
        self.constraints = [line.bare for line in lock.stack.pip.constraints]

    @cached_property
    def markers(self) -> dict[str, str]:
        return target_markers(".".join(map(str, self.python)), self.lock.stack.target.arch)

    @cached_property
    def tag_ranks(self) -> dict[Tag, int]:
        """The wheel tags that the target takes, each with its rank. The best has the lowest."""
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
        """Return the hashes that `--hash` options allow. With none, any file will do."""
        lines = (wanted.line for wanted in self.wanted if wanted.name == name)
        return {digest.lower() for line in lines for digest in line.hashes}

    def applies(self, requirement: Requirement, extra: str = "") -> bool:
        """Return whether the requirement's marker holds on the target."""
        return requirement.marker is None or requirement.marker.evaluate(
            self.markers | {"extra": extra}
        )

    def faults(self, locked_lines: PipRequirements) -> list[str]:
        """Say where the lock, which was made for `locked_lines`, does not meet the stack's."""
        lock = self.lock
        faults = []
        for line in sorted(set(lock.stack.pip) ^ set(locked_lines), key=str):
            wanted = None if line.option else self._read(line)
            if line.option or (wanted and not wanted.is_plain):
                # An earlier release filled variables into the settings.
                shown = f"{line.bare} -C ..." if line.config_settings else line.text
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
        """Return the pip packages from which all others in the lock must be reachable."""
        if any(wanted.name is None for wanted in self.wanted):
            return list(self.lock.pip)
        for_extras = [name for names in self.lock.extra_needs.values() for name in names]
        return [*(str(wanted.name) for wanted in self.wanted), *for_extras]

    def _read(self, line: PipLine) -> TargetRequirement | None:
        """Return a line's requirement, or None if its marker rules out the target."""
        if line.requirement is None:
            return TargetRequirement(line, line.bare, line.name, SpecifierSet(), is_plain=False)
        if not self.applies(line.requirement):
            return None
        requirement = copy(line.requirement)
        requirement.marker = None
        is_plain = not (
            requirement.url or requirement.extras or line.hashes or line.config_settings
        )
        return TargetRequirement(line, str(requirement), line.name, requirement.specifier, is_plain)
