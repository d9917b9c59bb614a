"""The keys of `stack.json`. No other module knows them.

Format 1 always writes the keys that are listed here. A field that is added to one of these types
is stored under its own name, and only where it is set, so earlier locks keep their bytes.
"""

import re
from dataclasses import replace
from typing import Any, NamedTuple

from envbuild.knowledge.gpus import CPU, architecture_of
from envbuild.knowledge.platforms import SUBDIRS
from envbuild.lock.model import Lock, Package
from envbuild.model.activation import ActivationSettings, OneApi
from envbuild.model.checks import Checks, Waiver
from envbuild.model.keys import Effect, keys_of
from envbuild.model.names import VariantName
from envbuild.model.stack import Stack
from envbuild.model.target import InstallSettings, Target
from envbuild.model.variables import is_settable
from envbuild.util.files import digest_of, safe_name, stays_inside
from envbuild.util.records import Schema, decode, decode_fields

FORMAT = 1
_FORMAT_1_KEYS: dict[type, str] = {
    Lock: "stack source portable implied provided build_tools",
    Stack: """name target python cuda description end_of_life is_default opence sources frameworks
        channels exclude_newer dependencies pip activation checks""",
    Target: "arch name cpu glibc cuda_driver gpus scratch oneapi_root install",
    InstallSettings: "group umask read_only",
    ActivationSettings: "libaio oneapi env",
    OneApi: "components optional root",
    Checks: "imports commands waive timeout",
    Waiver: "check path reason",
    Package: """name version manager url dependencies sha256 md5 build channel size license
        build_number constrains timestamp""",
}
_ALWAYS = {kind: frozenset(names.split()) for kind, names in _FORMAT_1_KEYS.items()}
# Format 1 hashes these as null.
_BLANK_IN_FINGERPRINT = ("description", "end_of_life", "is_default")
_IN_CONDA_LOCK = ("name", "version", "manager", "url", "dependencies", "sha256", "md5", "build")
# The document's keys that are not a field of `Lock` as it stands.
_OWN_KEYS = ("format", "variant", "lock_sha256", "stack", "channels", "packages")


def _leaves_generation(kind: type, name: str) -> bool:
    """Return whether a field may change without a new generation being built."""
    if (kind, name) == (Stack, "offered"):  # What the channel had, and not what was asked of it.
        return True
    declared = keys_of(kind).get(name)
    return declared is not None and declared.effect is not Effect.REBUILDS


_STORED = Schema(_ALWAYS, lambda kind, name: kind is Lock and name in ("channels", "packages"))
_HASHED = Schema(_ALWAYS, _leaves_generation)
_DETAILS = Schema({}, lambda kind, name: kind is Package and name in _IN_CONDA_LOCK)


class Header(NamedTuple):
    """What stack.json tells of a lock, before its packages are read."""

    stack: Stack
    variant: VariantName
    source: str | None
    portable: bool
    package_count: int
    lock_sha256: str | None


def fingerprint(stack: Stack) -> str:
    """Return a hash of all that shapes the stack's environment, and not of what describes it."""
    return digest_of(_HASHED.encode(stack) | dict.fromkeys(_BLANK_IN_FINGERPRINT))


def stored_form(value: object) -> Any:
    """Return a stack, or any part of one, as it is stored."""
    return _STORED.encode(value)


def write_document(lock: Lock, variant: VariantName, lock_sha256: str) -> dict[str, Any]:
    """Return the content of stack.json."""
    return {
        **_STORED.encode(lock),
        "format": FORMAT,
        "variant": variant.text,
        "channels": [[name, url] for name, url in lock.channels.items()],
        "packages": {package.filename: _DETAILS.encode(package) for package in lock.packages},
        "lock_sha256": lock_sha256,
    }


def read_header(document: dict[str, Any]) -> Header:
    """Read and check all of stack.json but its packages."""
    fields = _lock_fields(document)
    stack = decode(Stack, document["stack"])
    if not all(is_settable(name) for name, _ in stack.activation.env):
        raise ValueError("activation.env has a name that is not a variable's")
    if stack.target.arch not in SUBDIRS or not re.fullmatch("[0-7]{3}", stack.target.install.umask):
        raise ValueError("the target's architecture or umask is unknown")
    _require_versions(stack)
    return Header(
        stack,
        _read_variant(document["variant"], stack.target),
        fields["source"],
        fields["portable"],
        len(document["packages"]),
        document.get("lock_sha256"),
    )


def read_lock(document: dict[str, Any], stack: Stack, packages: list[Package]) -> Lock:
    """Return the whole lock. `packages` come from conda-lock.yml, and get their details here."""
    channels = dict(document["channels"])
    for name in channels:
        if "://" not in name and not stays_inside(name):
            raise ValueError(f"'{name}' is not the name of a channel")
    lock = Lock(stack=stack, packages=(), channels=channels, **_lock_fields(document))
    details = document["packages"]
    detailed = []
    for package in packages:
        own = decode_fields(Package, details.get(package.filename, {}))
        detailed.append(_in_its_channel(package._replace(**own), channels))
    return replace(lock, packages=tuple(detailed))


def recorded_files(document: dict[str, Any]) -> set[str]:
    """Return the file names of the packages that stack.json has details for."""
    return set(document["packages"])


def _read_variant(text: str, target: Target) -> VariantName:
    variant = VariantName.parse(text, target.label) or VariantName.parse(text)
    if variant is None:
        raise ValueError(f"{text!r} is not the name of a variant")
    return variant


def _require_versions(stack: Stack) -> None:
    target = stack.target
    stated = [
        ("glibc", target.glibc),
        ("cuda_driver", target.cuda_driver),
        ("python", stack.python),
        ("cuda", None if stack.cuda == CPU else stack.cuda),
    ]
    stated.append(("wheel_accelerator", stack.accelerator.version or None))
    if not all(architecture_of(gpu) == gpu for gpu in target.gpus or ()):
        raise ValueError("'gpus' is not a list of architectures")
    for key, value in stated:
        if value is not None and not re.fullmatch(r"\d+(\.\d+)*", value, re.A):
            raise ValueError(f"'{key}' is not a version")


def _lock_fields(document: dict[str, Any]) -> dict[str, Any]:
    if missing := sorted(_ALWAYS[Lock] - document.keys()):
        raise KeyError(missing[0])
    return decode_fields(Lock, {k: v for k, v in document.items() if k not in _OWN_KEYS})


def _in_its_channel(package: Package, channels: dict[str, str]) -> Package:
    """Return the package with the channel that its URL lies in, which an edit may have changed."""
    if package.index_subdir:
        safe_name(package.index_subdir, "platform")
    base = package.url.rsplit("/", 2)[0]
    if package.manager != "conda" or package.index_subdir or channels.get(package.channel) == base:
        return package
    return package._replace(channel=next((n for n, url in channels.items() if url == base), base))
