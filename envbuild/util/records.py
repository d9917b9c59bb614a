"""Dataclasses and named tuples as JSON, so that files stay readable across releases.

The serialising libraries take longer to import than a command with nothing to do takes to run.
"""

import json
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import MISSING, fields, is_dataclass
from enum import Enum
from functools import cache
from types import UnionType
from typing import Any, Literal, NamedTuple, TypeVar, Union, get_args, get_origin

from envbuild.errors import BadInput, NewerFormat, Place
from envbuild.util.text_value import TextValue

T = TypeVar("T")


class UnknownKey(Exception):
    """A stored record has a key that this release does not know."""


class _Field(NamedTuple):
    hint: Any
    default: object


class Schema(NamedTuple):
    """How records are stored. `skips` says which fields of a type are left out.

    `always` lists the keys that each type's first format had. A later one is written if set.
    """

    always: Mapping[type, Collection[str]]
    skips: Callable[[type, str], bool] = lambda kind, name: False

    def encode(self, value: Any) -> Any:
        if isinstance(value, TextValue):
            return value.text
        if value is None or isinstance(value, str | int):
            return value.value if isinstance(value, Enum) else value
        if isinstance(value, dict):
            return {key: self.encode(item) for key, item in value.items()}
        kind: type = type(value)
        if not _is_record(kind):
            return [self.encode(item) for item in value]
        always = self.always.get(kind, ())
        return {
            name: self.encode(getattr(value, name))
            for name, field in _fields(kind).items()
            if (name in always or getattr(value, name) != field.default)
            and not self.skips(kind, name)
        }


def decode(kind: type[T], stored: object) -> T:
    """Return a stored value as its type.

    Raises `UnknownKey`, or `TypeError` or `ValueError` for a value of the wrong form.
    """
    value: T = _decode(kind, stored, kind.__name__.lower())
    return value


def decode_fields(kind: type, stored: Mapping[str, object]) -> dict[str, Any]:
    """Decode some of a record's fields."""
    known = _fields(kind)
    if unknown := sorted(stored.keys() - known.keys()):
        raise UnknownKey(unknown[0])
    return {name: _decode(known[name].hint, item, name) for name, item in stored.items()}


def parse_versioned_json(text: str | bytes, newest: int, place: Place) -> dict[str, Any]:
    """Parse a stored document, and refuse one whose format is later than `newest`."""
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        place = place._replace(line=getattr(error, "lineno", None))
        raise BadInput(f"this is not valid JSON: {error}", place=place) from None
    if not isinstance(document, dict) or not isinstance(document.get("format"), int):
        raise BadInput("it has no format version, so envbuild did not write it", place=place)
    if (stated := document["format"]) > newest:
        raise NewerFormat(f"it has format {stated}, and this envbuild reads up to {newest}", place)
    return document


@contextmanager
def reading(place: Place, hint: str = "") -> Iterator[None]:
    """Turn what goes wrong while a stored file is taken apart into an error that names it."""
    try:
        yield
    except UnknownKey as unknown:
        raise NewerFormat(f"it has the key '{unknown}', from a newer envbuild", place) from None
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        message = f"it is damaged ({type(error).__name__}: {error})"
        raise BadInput(message, place=place, hint=hint) from None


def _decode(hint: Any, stored: Any, name: str) -> Any:
    if hint is Any or type(stored) is hint:
        return stored
    origin, parts = get_origin(hint), get_args(hint)
    if origin in (Union, UnionType):
        fitting = [part for part in parts if part is type(stored)]
        return _decode((fitting or parts)[0], stored, name)
    if origin is Literal and stored in parts:
        return stored
    if origin is dict and isinstance(stored, dict):
        return {key: _decode(parts[1], item, name) for key, item in stored.items()}
    if origin in (tuple, list) and isinstance(stored, list):
        hints = parts[:1] * len(stored) if origin is list or parts[-1] is ... else parts
        return origin(_decode(*pair, name) for pair in zip(hints, stored, strict=True))
    if origin is None and issubclass(hint, TextValue):
        return hint(_decode(str, stored, name))
    if origin is None and hint.__base__ is tuple and not _is_record(hint):  # As PipRequirements.
        return hint(_decode(hint.__orig_bases__[0], stored, name))
    if origin is None and _is_record(hint) and isinstance(stored, dict):
        return hint(**decode_fields(hint, stored))
    if origin is None and issubclass(hint, Enum):
        return hint(stored)
    raise TypeError(f"'{name}' cannot be {stored!r:.60}")


def _is_record(kind: type) -> bool:
    return is_dataclass(kind) or hasattr(kind, "_fields")


@cache
def _fields(kind: Any) -> dict[str, _Field]:
    if not is_dataclass(kind):
        hints, defaults = kind.__annotations__, kind._field_defaults
        return {name: _Field(hints[name], defaults.get(name, MISSING)) for name in kind._fields}
    return {
        each.name: _Field(
            each.type, each.default if each.default_factory is MISSING else each.default_factory()
        )
        for each in fields(kind)
        if each.compare  # The others are not part of the value.
    }
