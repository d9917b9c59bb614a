"""Reading facts out of uv's messages, since it has no other way to report them."""

import re
from typing import NamedTuple
from urllib.parse import unquote

from envbuild.errors import DownloadFailed
from envbuild.model.requirements import canonical_name

_NETWORK_FAULT = re.compile(
    "Failed to (fetch|download)(?! and build)|error sending request|Git operation failed"
    "|[Nn]etwork (connectivity is|was) disabled|could not be queried"
)
_STUB_IN_BUILD = re.compile("Failed to install requirements from .* Missing `RECORD` file")
_WITH_EXTRAS = re.compile(r"(?m)^([\w.-]+)\[([^]]*)\]")
# With these, uv logs each request that its cache cannot answer, and each step of its solver.
TRACING = {"RUST_LOG": "uv_client::cached_client=debug,uv_resolver::resolver=debug"}
_FILE_REQUEST = re.compile(
    r"(?m)^DEBUG Sending fresh GET request for: ([^\s?#]+\.(?:whl|zip|tgz|tar[.\w]*)(?:\?\S*)?)$"
)
_STEP = re.compile(
    r"""^DEBUG\ (
        (?P<adds>Adding\ (direct\ dependency|transitive\ dependency\ for\ (?P<user>[\w.-]+).*?):)
      | (?P<selects>Selecting:)
      | Searching\ for\ a\ compatible\ version\ of
    )\ (?P<name>[\w.-]+)(?P<url>.*\ @\ )?""",
    re.M | re.X,
)


class UvRefusal(Exception):
    """uv found no solution. The text is its own explanation."""

    @property
    def unbuilt(self) -> str | None:
        """The requirement whose build backend failed to give its metadata."""
        found = re.search(r"Failed to (?:download and )?build `([^`]+)`", str(self))
        return found[1] if found else None

    @property
    def lacks_build_tools(self) -> bool:
        return bool(re.search(r"cause: Failed to resolve requirements from", str(self)))

    @property
    def unreadable(self) -> list[str]:
        """The releases whose metadata breaks today's rules, as pins."""
        found = re.findall(r"Metadata for `([\w.-]+)` \(v([^)]+)\) could not be parsed", str(self))
        return [f"{name}=={version}" for name, version in found]

    @property
    def names(self) -> set[str]:
        """Every word of the message, as a canonical name."""
        return {canonical_name(word.rstrip(".")) for word in re.findall(r"[\w.-]+", str(self))}

    def limits(self, name: str) -> bool:
        """Return whether a version of this distribution is part of the conflict."""
        return bool(re.search(rf"(?<![\w-]){re.escape(name)}[<>=!~\[]", str(self)))


class UnreadWheels(DownloadFailed):
    """uv lacks the metadata of the releases `pins`, and may not download their wheels."""

    def __init__(self, message: str, pins: list[str], hint: str) -> None:
        super().__init__(message, hint=hint)
        self.pins = pins


def unread_wheels(said: str) -> list[str]:
    """Return the pins of the wheels that uv would have had to stream, or lacks offline."""
    if direct := re.search(r"Failed to download `(\S+ @ \S+\.whl(?:[?#][^`]*)?)`", said):
        is_unread = "range requests are required" in said or "connectivity is disabled" in said
        return [direct[1]] if is_unread else []
    if found := re.search(r"range requests are required.*: \S*/([^/\s?#]+\.whl)", said):
        name, version = unquote(found[1]).split("-")[:2]
        return [f"{canonical_name(name)}=={version}"]
    return re.findall(r"([\w.-]+==\S+) needs to be downloaded", said)


def requested_files(log: str) -> list[str]:
    """Return the URL of each wheel or sdist that uv is about to download, by its log."""
    return _FILE_REQUEST.findall(log)


def made_requests(log: str) -> bool:
    """Return whether uv sent a request, or offline would have sent one, by its log."""
    return bool(re.search(r"(?m)^DEBUG Sending ", log))


def is_network_fault(said: str) -> bool:
    """Return whether uv could not reach something.

    It also says that it "failed to download" a wheel that arrived and cannot be installed.
    """
    text = " ".join(said.split())
    return bool(_NETWORK_FAULT.search(text)) and not _STUB_IN_BUILD.search(text)


def passing_status(said: str) -> int | None:
    """Return the HTTP status of a server that failed and may answer later."""
    found = re.search(r"HTTP status \w+ error \((429|5\d\d)|returned error: (429|5\d\d)", said)
    return int(found[1] or found[2]) if found else None


def timed_out(said: str, address: str) -> bool:
    return address in said and "timed out" in said


class SolverTrace(NamedTuple):
    """What uv's solver looked for.

    `wanted` are all the names, and `unmet` those that no version met, in order. Each of `needs` is
    a package and a name that it, or its build, needs.
    """

    wanted: set[str]
    unmet: list[str]
    needs: list[tuple[str, str]]


def trace(said: str) -> SolverTrace:
    """Read what uv's solver logs under `TRACING`.

    A search that selects nothing found no version.
    """
    found, sought, selected = SolverTrace(set(), [], []), "", ""
    for step in _STEP.finditer(said):
        name = step["name"]
        if step["adds"]:
            found.wanted.add(name)
            # A direct dependency that comes late belongs to the build of the last choice.
            if user := step["user"] or selected:
                found.needs.append((user, name))
        elif step["selects"]:
            sought, selected = "" if name == sought else sought, name
        else:
            found.unmet.extend([sought] if sought not in ("", name) else [])
            sought = "" if step["url"] else name
    found.unmet.extend([sought] if sought else [])
    return found


def without_trace(said: str) -> str:
    return re.sub(r"(?m)^(DEBUG|INFO|WARN) .*\n", "", said)


def parse_pins(output: str) -> tuple[dict[str, str], dict[str, list[str]]]:
    """Read uv's output. Return the pins by name, and the names that each one needs."""
    pins: dict[str, str] = {}
    needs: dict[str, list[str]] = {}
    name = ""
    for line in output.partition("# The following packages were excluded")[0].splitlines():
        if note := re.fullmatch(r"\s+#\s+(?:via\s*)?(.*)", line):
            if note[1] and not note[1].startswith(("-c ", "--")):
                user = "" if note[1].startswith("-r ") else note[1].split()[0]
                needs.setdefault(user, []).append(name)
        elif line.strip() and not line.startswith("#"):
            name = canonical_name(re.split(r"[\s=@\[]", line)[0])
            pins[name] = _WITH_EXTRAS.sub(r"\1", line.partition(" ; ")[0].strip())
    return pins, needs


def chosen_extras(output: str) -> dict[str, list[str]]:
    """Return the extras with which uv's output has each name."""
    return {name: extras.split(",") for name, extras in _WITH_EXTRAS.findall(output)}


def yanked(said: str) -> dict[str, str]:
    """Return the reason, which may be empty, for each yanked release, by name."""
    return dict(re.findall(r'(?m)`([\w.-]+)==[^`]+` is yanked(?: \(reason: "(.*)"\))?', said))


def absent_extras(said: str) -> list[tuple[str, str]]:
    """Return each distribution and extra that was asked for and does not exist."""
    return re.findall(r"package `([\w.-]+)[^`]*` does not have an extra named `([^`]*)`", said)
