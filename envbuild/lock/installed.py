"""Reading the `conda-meta` records of an environment, which any tool or hand may have written."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

Record = dict[str, Any]

_IDENTITY = ("name", "version", "build")
_ENTRY_TEXTS = ("original_path", "path_type", "sha256", "sha256_in_prefix")


def _is_text(value: object) -> bool:
    return isinstance(value, str) and "\0" not in value


def _is_texts(value: object) -> bool:
    # These lists are long, so no Python runs for each item.
    return isinstance(value, list) and {*map(type, value)} <= {str} and _is_text("".join(value))


def _is_paths_data(value: object) -> bool:
    entries = value.get("paths", []) if isinstance(value, dict) else None
    if not (isinstance(entries, list) and {*map(type, entries)} <= {dict}):
        return False
    others = {type(entry.get(key)) for key in _ENTRY_TEXTS for entry in entries}
    return others <= {str, type(None)} and _is_texts([entry.get("_path") for entry in entries])


_FORMS: dict[str, Callable[[object], bool]] = {
    **dict.fromkeys(
        (*_IDENTITY, "subdir", "channel", "url", "python_site_packages_path"), _is_text
    ),
    **dict.fromkeys(("files", "depends", "constrains"), _is_texts),
    "paths_data": _is_paths_data,
}


def read_record(file: Path) -> tuple[Record | None, str]:
    """Return what is sound of a record, and what is wrong with it, if anything.

    The file's name stands in for a lost name, version or build. The record is None if that names no
    package either.
    """
    record, fault = _parsed(file)
    record = {key: value for key, value in record.items() if value is not None}
    if malformed := [
        key for key, fits in _FORMS.items() if key in record and not fits(record[key])
    ]:
        fault = f"its '{malformed[0]}' is malformed"
        record = {key: value for key, value in record.items() if key not in malformed}
    if "name" not in record:
        fault = fault or "it names no package"
    if len(parts := file.stem.rsplit("-", 2)) == len(_IDENTITY):
        record = dict(zip(_IDENTITY, parts, strict=True)) | record
    if "name" not in record:
        return None, fault
    return {"version": "0", "build": ""} | record, fault


def _parsed(file: Path) -> tuple[Record, str]:
    try:
        if not file.is_file():  # Opening a named pipe would wait for ever.
            return {}, "it is not a regular file"
        document = json.loads(file.read_bytes())
    except (ValueError, RecursionError) as error:
        return {}, f"it is not JSON ({error})"
    return (document, "") if isinstance(document, dict) else ({}, "it is not a JSON object")
