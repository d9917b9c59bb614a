"""Plain lists of packages: `conda list` in its forms, `pip list` and requirements.txt."""

import re

from envbuild.errors import BadInput, Place
from envbuild.importers.draft import Draft
from envbuild.importers.pip_lines import add_pip
from envbuild.importers.sample import Sample
from envbuild.lock.adopted import stated_platform
from envbuild.model.requirements import Line, logical_lines
from envbuild.util import nodes

TABLE_ROW = re.compile(r"(\w[\w.+-]*)\s+(v?\d[\w.+!-]*)(?:\s+([\w.+<>-]+))?(?:\s+(\S+))?")
TABLE_HEADING = re.compile(r"List of packages.*|(Name|Package)\s+Version\b.*|[-─=\s]+", re.I)
_PIP_BUILDS = ("pypi_0", "<pip>")
_REQUIREMENT = re.compile(
    r"--?[a-z]|[a-z+]+://|[./]|[A-Za-z0-9][\w.-]*\s*(\[[^]]*\])?\s*($|\(?[<>=!~]=|[<>;@]|(?<=\s)-)"
)
_CONDA_ONLY = re.compile(r"\S+::\w|\w[\w.+-]*\s*=\s*[\d*]|\w[\w.+-]* +\d[\w.*]*$")


def read_requirements(draft: Draft, text: str) -> None:
    for line in logical_lines(text, str(draft.file)):
        add_pip(draft, line, including=(draft.file.resolve(),))
    _finish_pip_only(draft)


def read_pip_list(draft: Draft, text: str) -> None:
    for line in _rows(draft, text):
        name, version, *location = line.text.split()
        if location:
            draft.note(name, "dropped", "it was installed from a local directory")
        else:
            add_pip(draft, Line(f"{name}=={version}", line.place))
    _finish_pip_only(draft)


def read_export(draft: Draft, text: str) -> None:
    """Read `conda list --export`, or any file of specs for `conda create --file`."""
    draft.origin = stated_platform(text)
    for line in logical_lines(text, str(draft.file)):
        if row := re.fullmatch(r"([\w.+-]+)=([^=\s]+)=(pypi_0|<pip>|dev_0)", line.text):
            _add_installed(draft, line.place, row[1], row[2], row[3])
        else:
            draft.add_spec(line.text, line.place)
    # Only conda-forge has these builds, and an export names no channel.
    if any(re.search("conda_forge|_cpython$", spec.build) for spec in draft.specs):
        draft.channels += ["conda-forge", "defaults"]
        draft.note("channels", "note", "the file names none; its builds point to conda-forge")


def read_table(draft: Draft, text: str) -> None:
    if prefix := re.search(r"packages in environment(?: at|:) (.+?):?\s*$", text, re.M):
        draft.name = re.split(r"[/\\]", prefix[1].strip('"/'))[-1]
    channels = []
    for line in _rows(draft, text):
        row = TABLE_ROW.fullmatch(line.text)
        assert row is not None
        channels += _add_installed(draft, line.place, *row.groups(""))
    order_channels(draft, channels)


def read_json_list(draft: Draft, text: str) -> None:
    channels = []
    for entry in nodes.parse(text, str(draft.file)).items():
        cells = {key: node.value for key, node in entry.mapping().items()}
        row = [cells.get(key, "") for key in ("name", "version", "build_string", "channel")]
        if not row[0] or not row[1] or not all(isinstance(cell, str) for cell in row):
            raise entry.error("expected a package with a name and a version")
        channels += _add_installed(draft, entry.place, *map(str, row))
        if cells.get("platform") not in (None, "noarch", "pypi"):
            draft.origin = str(cells["platform"])
    order_channels(draft, channels)


def order_channels(draft: Draft, used: list[str]) -> None:
    """Order the channels. One that gave few of the packages was chosen for them, so it leads."""
    distinct = list(dict.fromkeys(used))
    draft.channels = sorted(distinct, key=lambda name: (_is_default(name), used.count(name)))
    if len(distinct) > 1:
        draft.note("channels", "note", "the file has no channel order: check the one chosen")


def _is_default(channel: str) -> bool:
    return channel.endswith("defaults") or "pkgs/" in channel


def _rows(draft: Draft, text: str) -> list[Line]:
    lines = logical_lines(text, str(draft.file))
    rows = [line for line in lines if not TABLE_HEADING.fullmatch(line.text)]
    for row in rows:
        if not TABLE_ROW.match(row.text) or (
            draft.format != "pip list" and not TABLE_ROW.fullmatch(row.text)
        ):
            raise BadInput(
                f"this is not a row of `{draft.format}`",
                place=row.place,
                hint="remove the line, or start it with #",
            )
    return rows


def _add_installed(
    draft: Draft, place: Place, name: str, version: str, build: str, channel: str = ""
) -> list[str]:
    """Add one installed package, and return the conda channel that it came from, if any."""
    if build == "dev_0" or channel == "<develop>":
        draft.note(name, "dropped", "it was installed from a local directory")
    elif build in _PIP_BUILDS or channel == "pypi":
        add_pip(draft, Line(f"{name}=={version}", place))
    else:
        draft.add_spec("=".join(filter(None, [name, version, build])), place)
        if channel not in ("local", "<unknown>"):
            return [channel or "defaults"]
        draft.note(name, "note", "it came from a local file: add a channel that holds it")
    return []


def _finish_pip_only(draft: Draft) -> None:
    draft.channels.append("conda-forge")
    draft.note("python", "note", "the file names no version: set `python:` to suit its pins")


def is_json_list(sample: Sample) -> bool:
    return bool(re.match(r"\s*\[\s*\{", sample.text)) and '"build_string"' in sample.text


def is_table(sample: Sample) -> bool:
    return sample.has_line(
        r".*packages in environment|[#\s]*Name\s+Version\s+Build"
    ) or sample.is_mostly(lambda line: TABLE_ROW.fullmatch(line) and len(line.split()) > 2)


def _is_list_of_specs(sample: Sample) -> bool:
    return sample.is_mostly(lambda line: _REQUIREMENT.match(line) or _CONDA_ONLY.match(line))


def is_export(sample: Sample) -> bool:
    """Return whether the specs are conda's. One `=` among pip's `==` is only a slip."""
    conda_lines = sum(bool(_CONDA_ONLY.match(line)) for line in sample.lines)
    pip_lines = sum(bool(re.search("==|^-|@", line)) for line in sample.lines)
    return sample.has_line("#.*conda create .*--file") or (
        conda_lines > pip_lines and _is_list_of_specs(sample)
    )


def is_requirements(sample: Sample) -> bool:
    is_named_so = sample.file.suffix.lower() in (".txt", ".in", ".pip")
    return _is_list_of_specs(sample) and (is_named_so or sample.has_line(".*[<>=~]="))
