"""The fixed text of the scripts, which lies in shell/ in each shell's own language."""

from pathlib import Path

# The bash library prints this in place of a newline, so that a value takes one line.
NEWLINE_MARK = "\x02"
# csh can split only at slashes, so its scripts hide the real ones behind this.
_SLASH_MARK = "\x01"
_LIBRARY = ("steps.bash", "hooks.bash", "oneapi.bash", "modules.bash", "inspect.bash", "note.sh")


def template(name: str) -> str:
    text = (Path(__file__).parent / "shell" / name).read_text(encoding="utf-8")
    return text.replace("@NEWLINE@", NEWLINE_MARK).replace("@SLASH@", _SLASH_MARK)


def bash_library() -> str:
    """Defines the commands of the `capture` steps."""
    return "\n".join(map(template, _LIBRARY))
