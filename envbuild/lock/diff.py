"""What changed between two locks, with what an admin must not miss first."""

import json
from collections.abc import Iterator
from typing import NamedTuple

from envbuild.knowledge.frameworks import CUDA_VERSION_PACKAGES, framework_of
from envbuild.knowledge.gpus import CPU
from envbuild.lock.model import Lock, Package
from envbuild.lock.schema import stored_form
from envbuild.model.keys import keys_of
from envbuild.model.recipe import StackSettings
from envbuild.util.enums import StrEnum


class ChangeKind(StrEnum):
    ADDED = "added"
    REMOVED = "removed"
    CHANGED = "changed"
    REBUILT = "rebuilt"
    MOVED = "moved"
    REHASHED = "rehashed"


class Change(NamedTuple):
    """One difference between two locks.

    `manager` is conda, pip, channel, variant or setting. `attention` says why the change matters,
    where it does: hash, channel, framework, cuda or python.
    """

    name: str
    manager: str
    kind: ChangeKind
    old: str | None
    new: str | None
    attention: str | None

    def __str__(self) -> str:
        versions = " -> ".join(text for text in (self.old, self.new) if text)
        return f"{self.name}{' (pip)' * (self.manager == 'pip')} {self.kind}: {versions}"


_URGENCY = ("hash", "channel", "framework", "cuda", "python", None)


def changes(old: Lock, new: Lock, *, with_settings: bool = True) -> list[Change]:
    """Return what differs between two locks, the most urgent first."""
    found = list(_channel_changes(old, new))
    if with_settings:
        if old.stack.accelerator != new.stack.accelerator:
            both = old.stack.accelerator, new.stack.accelerator
            was, now = (x.name if x.is_gpu and x.cuda == CPU else x.cuda for x in both)
            found.append(Change("cuda", "variant", ChangeKind.CHANGED, was, now, "cuda"))
        found += _setting_changes(_settings(old), _settings(new))
    for before, after in ((old.conda, new.conda), (old.pip, new.pip)):
        for name in before.keys() | after.keys():
            if change := _package_change(before.get(name), after.get(name), old, new):
                found.append(change)
    return sorted(found, key=lambda c: (_URGENCY.index(c.attention), c.name, c.manager))


def _channel_changes(old: Lock, new: Lock) -> Iterator[Change]:
    for name, url in new.channels.items():
        if name not in old.channels:
            if url not in old.channels.values():
                yield Change(name, "channel", ChangeKind.ADDED, None, url, "channel")
        # A portable lock and its filled-in twin differ in every URL, and in nothing else.
        elif old.channels[name] != url and old.portable == new.portable:
            yield Change(name, "channel", ChangeKind.CHANGED, old.channels[name], url, "channel")


def _settings(lock: Lock) -> dict[str, str]:
    """Return what shapes an environment besides its packages, as JSON by dotted name."""
    stored = stored_form(lock.stack)
    stored["activation"] |= {"env": dict(lock.stack.activation.env)}
    shown = [name for name, declared in keys_of(StackSettings).items() if declared.in_diff]
    pending = [(name, stored.get(name)) for name in ("target", *shown)]
    flat = {}
    for name, value in pending:
        if name == "target.externals":
            value = {external.pop("name"): external for external in value}
        if isinstance(value, dict):
            pending += [(f"{name}.{key}", inner) for key, inner in value.items()]
        elif value not in (None, (), []):
            flat[name] = json.dumps(value)
    return flat


def _setting_changes(old: dict[str, str], new: dict[str, str]) -> Iterator[Change]:
    for name in old.keys() | new.keys():
        if (before := old.get(name)) != (after := new.get(name)):
            kind = ChangeKind.ADDED if after else ChangeKind.REMOVED
            if before and after:
                kind = ChangeKind.CHANGED
            yield Change(name, "setting", kind, before, after, None)


def _package_change(
    before: Package | None, after: Package | None, old: Lock, new: Lock
) -> Change | None:
    package = after or before
    assert package is not None
    texts, attention = (_text(before), _text(after)), _attention(package.name)
    if before is None or after is None:
        kind = ChangeKind.ADDED if after else ChangeKind.REMOVED
    elif before.filename != after.filename or (
        package.manager == "conda" and before.subdir != after.subdir
    ):
        kind = ChangeKind.REBUILT if before.version == after.version else ChangeKind.CHANGED
        if kind == ChangeKind.REBUILT and package.manager == "pip":
            texts = before.filename, after.filename
    elif (hashes := _comparable_hashes(before, after))[0] != hashes[1]:
        kind, texts, attention = ChangeKind.REHASHED, hashes, "hash"
    elif _has_moved(before, after, old, new):
        kind, texts = ChangeKind.MOVED, (before.channel, after.channel)
    else:
        return None
    return Change(package.name, package.manager, kind, *texts, attention)


def _has_moved(before: Package, after: Package, old: Lock, new: Lock) -> bool:
    """Return whether a package comes from another channel, and not just from a renamed one."""
    old_url, new_url = old.channels.get(before.channel), new.channels.get(after.channel)
    return before.channel != after.channel and old_url != new_url


def _comparable_hashes(before: Package, after: Package) -> tuple[str | None, str | None]:
    """Return the strongest kind of hash that both packages have."""
    for pair in ((before.sha256, after.sha256), (before.md5, after.md5)):
        if all(pair):
            return pair
    return None, None


def _text(package: Package | None) -> str | None:
    return f"{package.version} {package.build}".strip() if package else None


def _attention(name: str) -> str | None:
    if framework_of(name) or name == "torch":
        return "framework"
    if name in CUDA_VERSION_PACKAGES:
        return "cuda"
    return "python" if name == "python" else None
