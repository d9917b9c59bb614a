"""Conda specs as text. py-rattler gives them their meaning, but is slow to import."""

import re
from functools import lru_cache

from envbuild.errors import BadInput, Place

SPEC_HINT = "write it like `numpy`, `numpy >=1.19,<2` or `numpy=1.19=py38*`"
SUBDIR = re.compile(r"/(noarch|(linux|osx|win)-(64|32|arm64|aarch64|ppc64le))$")
_CHANNEL_KEY = re.compile(
    r"""(?<=[\[, ])channel\s*=\s*(['"]?)(?P<channel>[^'",\]\s]+)\1\s*(,\s*|(?=\]))"""
)
_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.+-]*")


def split_channel(spec: str) -> tuple[str | None, str]:
    """The channel of `channel::name` or `name[channel=...]`, and the spec without it."""
    channel, rest = _split(spec)
    return channel and SUBDIR.sub("", channel), rest


def spec_subdir(spec: str) -> str | None:
    """The platform of `channel/linux-64::name`."""
    found = SUBDIR.search(_split(spec)[0] or "")
    return found[1] if found else None


def _split(spec: str) -> tuple[str | None, str]:
    channel, _, rest = spec.rpartition("::")
    if not channel and "channel" not in rest:
        return None, rest.strip()
    if "channel" in rest and (found := _CHANNEL_KEY.search(rest)):
        channel = found["channel"]
        rest = re.sub(r",?\s*\]$", "]", rest.replace(found[0], "")).removesuffix("[]")
    return without_fragment(channel.strip()) or None, rest.strip()


def without_fragment(address: str) -> str:
    """A browser shows MIT's channel with `/#/` at its end, and users paste that."""
    return re.sub(r"/#(/.*)?$", "", address).rstrip("/")


@lru_cache(maxsize=1 << 16)
def spec_name(spec: str) -> str:
    found = _NAME.match(split_channel(spec)[1])
    return found[0].lower() if found else ""


def spec_condition(spec: str) -> str:
    """What follows the name: the version and the build."""
    return split_channel(spec)[1][len(spec_name(spec)) :].strip()


def spec_extras(spec: str) -> list[str]:
    """Those of `name[extras=[a, b]]` (CEP 44)."""
    found = re.search(r"""[\[, ]extras\s*=\s*['"]?(\[[^\]]*|[\w.+-]+)""", spec)
    return re.findall(r"[\w.+-]+", found[1]) if found else []


def as_conda_reads(spec: str) -> str:
    """Conda takes `a=>1` for `a>=1`, `a=<1` for `a<1` and `a===1` for `a==1`. Rattler does not."""
    return re.sub(
        r"^([\w.+-]+ ?)(=>|=<|===)(?=[\w.*+! =]+$)",
        lambda found: found[1] + {"=>": ">=", "=<": "<", "===": "=="}[found[2]],
        spec,
    )


def tidy_spec(text: str, place: Place | None) -> str:
    spec = " ".join(text.split())
    name, condition = spec_name(spec), spec_condition(spec)
    follows = split_channel(spec)[1][len(name) :][:1]
    if not name or follows not in " =<>!~[" or not re.fullmatch(r"[ -~]*", condition):
        raise BadInput(f"'{spec}' is not a conda spec", place=place, hint=SPEC_HINT)
    return spec


def agree(version: str | None, other: str | None) -> bool:
    """Whether one version is in the other's series, as 3.8.11 is in 3.8. None agrees with any."""
    if not version or not other:
        return True
    return all(a == b for a, b in zip(version.split("."), other.split("."), strict=False))


def series(version: str) -> str:
    """A condition that takes "3.8" as any 3.8.x, and leaves other conditions as they are."""
    return f"{version}.*" if re.fullmatch(r"[0-9][0-9A-Za-z._]*", version) else version
