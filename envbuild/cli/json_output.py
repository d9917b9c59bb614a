"""The one document that `--json` prints."""

import json
import os
from collections.abc import Mapping, Sequence
from enum import Enum
from typing import Any

from envbuild.cli.console import Console


def fields_of(result: object, list_keys: Sequence[str]) -> dict[str, Any]:
    """A record's own fields, or a list under each of `list_keys`."""
    plain = _plain(result)
    return dict.fromkeys(list_keys, plain) if isinstance(plain, list) else plain or {}


def print_document(fields: dict[str, Any], console: Console) -> None:
    messages = {"notices": console.notices, "warnings": console.warnings}
    print(json.dumps(fields | messages, indent=2))


def _plain(value: Any) -> Any:
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, Mapping):
        return {_plain(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, Enum):
        return value.value
    return os.fspath(value) if isinstance(value, os.PathLike) else value
