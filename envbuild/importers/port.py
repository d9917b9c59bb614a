"""Moving a draft to another architecture, with an account of every package."""

import re

from envbuild.config.channels import Channels
from envbuild.importers import package_names as names
from envbuild.importers import wmlce
from envbuild.importers.availability import Availability, OpenIndex
from envbuild.importers.conda_spec import EVERY_ARCH, Spec
from envbuild.importers.draft import Draft, pip_condition, pip_name
from envbuild.importers.tidying import CUDA_MARKERS
from envbuild.importers.to_opence import move_to_opence, version_gap
from envbuild.knowledge.platforms import SUBDIRS
from envbuild.model.requirements import canonical_name, split_hashes
from envbuild.util.versions import minor_version, numbers

# Channels that publish nothing for these architectures.
_NOT_FOR = {"pytorch": {"ppc64le"}, "intel": {"ppc64le", "aarch64"}, "mit": {"x86_64", "aarch64"}}
_SUBDIR = re.compile("|".join(SUBDIRS.values()))


def port(draft: Draft, arch: str, site: Channels, open_index: OpenIndex) -> None:
    """Change the draft for `arch`, and report what becomes of each package."""
    draft.arch = [arch]
    draft.notes = [note for note in draft.notes if note[:2] != ("platforms", "key")]
    draft.note(f"--port-to {arch}", "key", f"arch: {arch}")
    for spec in [spec for spec in draft.specs if arch not in spec.arches]:
        draft.specs.remove(spec)
        draft.note(spec.typed, "dropped", f"the file asks for it on {', '.join(spec.arches)} only")
    source, brought = move_to_opence(draft, arch, site, open_index)
    for channel in [c for c in draft.channels if arch in _NOT_FOR.get(c, ())]:
        draft.channels.remove(channel)
        draft.note(channel, "dropped", f"the channel has no {arch} packages")
    draft.channels = draft.channels or ["conda-forge"]
    named = [spec.channel for spec in draft.specs if spec.channel and _serves(spec.channel, arch)]
    availability = Availability(open_index, [*source, *draft.channels, *named])
    for channel, why in availability.unread.items():
        draft.note(channel, "note", f"availability on this channel is unchecked: {why}")
    fixed = {canonical_name(name) for name in availability.needed_by(brought)}
    porter = _Porter(draft, arch, availability, fixed)
    ported = [porter.conda(spec._replace(arches=EVERY_ARCH)) for spec in draft.specs]
    draft.specs = list({spec.text: spec for spec in ported if spec}.values())
    draft.pip = list(dict.fromkeys(filter(None, map(porter.pip, draft.pip))))


def _serves(channel: str, arch: str) -> bool:
    return arch not in _NOT_FOR.get(channel, ()) and not wmlce.is_channel(channel)


def _in_place_of(spec: Spec, offered: set[str]) -> str:
    """Return the condition for a missing version: none, or the nearest for Python and CUDA."""
    if spec.name not in ("python", *CUDA_MARKERS):
        return ""
    minors = sorted(set(map(minor_version, offered)), key=numbers, reverse=True)
    return "=" + min(minors, key=lambda minor: version_gap(spec.version, minor))


class _Porter:
    """Ports single entries. `fixed` are the packages whose versions the frameworks decide."""

    def __init__(self, draft: Draft, arch: str, availability: Availability, fixed: set[str]):
        self._draft = draft
        self._arch = arch
        self._availability = availability
        self._fixed = fixed

    def conda(self, spec: Spec) -> Spec | None:
        name, note = canonical_name(spec.name), self._draft.note
        chooses_mkl = name.endswith(("blas", "lapack")) and "mkl" in spec.build
        if self._is_x86_only("mkl" if chooses_mkl else name):
            note(spec.typed, "not available", self._x86_reason(name))
            return None
        if names.SYSTEM.fullmatch(name):
            note(spec.typed, "changed", f"the solver brings the one for {self._arch}, if needed")
            return None
        ported = spec.loosened()
        if (own_name := _SUBDIR.sub(SUBDIRS[self._arch], spec.name)) != spec.name:
            ported = ported.loosened(name=own_name, why=f"its name on {self._arch}")
        if spec.channel and not _serves(spec.channel, self._arch):
            ported = ported.from_channel(None)._replace(why=f"{spec.channel} is no longer used")
        if spec.version and self._is_fixed(name):
            ported = ported.loosened(version="", why="Open-CE's frameworks decide its version")
        return self._checked(ported, had_build=bool(spec.build))

    def _checked(self, spec: Spec, *, had_build: bool) -> Spec | None:
        availability, note = self._availability, self._draft.note
        verdict = f"the channels have it for {self._arch}"
        if not availability.offers(spec.name, spec.version):
            others = {offer.version for offer in availability.offers(spec.name)}
            if availability.unread:
                verdict = "availability is unchecked"
            elif not others:
                note(spec.typed, "not available", f"no listed channel has it for {self._arch}")
                return None
            else:
                why = "the version asked for is missing"
                spec = spec.loosened(version=_in_place_of(spec, others), why=why)
        if spec.why:
            note(spec.typed, "changed", f"{spec.text}: {spec.why}; {verdict}")
        else:
            note(
                spec.typed, "kept", f"without its build string; {verdict}" if had_build else verdict
            )
        return spec

    def pip(self, line: str) -> str | None:
        name, note = pip_name(line), self._draft.note
        wheel = re.search(r"linux\w*_(x86_64|aarch64|ppc64le)\.whl|(win|macosx)_\w+\.whl", line)
        if wheel and wheel[1] != self._arch:
            note(line, "not available", "the wheel is for another platform")
        elif self._is_x86_only(name):
            note(line, "not available", self._x86_reason(name))
        elif self._arch == "ppc64le" and names.NO_POWER_WHEEL.fullmatch(name):
            note(line, "not available", "it has no wheel for POWER, and no sdist to build")
        elif self._arch == "ppc64le" and re.match(r"-.*(/whl/(cu|torch)|ipex)", line):
            note(line, "dropped", "it serves wheels for other architectures")
        elif pip_condition(line) and self._is_fixed(name):
            loose = re.sub(r"\s*\(?[<>=!~][^;]*", "", split_hashes(line)[0], count=1)
            note(line, "changed", f"{loose}: Open-CE's frameworks decide its version")
            return loose
        elif pip_condition(line) and "+" in line:
            plain = re.sub(r"\+[\w.]+", "", split_hashes(line)[0])
            note(line, "changed", f"{plain}: the build after + is another architecture's")
            return plain
        elif line == "--require-hashes":
            note(line, "dropped", "some pins may have changed; the lock has a hash for every file")
        else:
            if not line.startswith("-"):
                note(line, "kept", "unchecked: `lock` takes a wheel, or else the source to build")
            return line
        return None

    def _is_x86_only(self, name: str) -> bool:
        return self._arch != "x86_64" and bool(names.X86_ONLY.fullmatch(name))

    def _x86_reason(self, name: str) -> str:
        return "x86 only" + ("; OpenBLAS takes MKL's place" if re.search("mkl|blas", name) else "")

    def _is_fixed(self, name: str) -> bool:
        conda_name = canonical_name(names.CONDA_NAMES.get(name, name))
        is_usual = names.FIXED_BY_FRAMEWORKS.fullmatch(name)
        return bool(self._draft.opence and is_usual) or bool({name, conda_name} & self._fixed)
