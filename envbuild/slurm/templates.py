"""The fixed parts of a batch script, which lie in shell/."""

from pathlib import Path


def template(name: str) -> str:
    return (Path(__file__).parent / "shell" / f"{name}.bash").read_text(encoding="utf-8").rstrip()
