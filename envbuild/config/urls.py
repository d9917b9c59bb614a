"""URLs that may hold secrets: what may be written down, and what is sent."""

import os
import re
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from envbuild.errors import BadInput, Place

VARIABLE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}")
_USER_INFO = re.compile(r"(?<=://)[^/@\s]*@")
_TOKEN = re.compile(r"(?<=[^/])/t/[^/\s]+(?=/)")
_REMOTE = re.compile(r"https?://[^\s]+")


def is_local(url: str) -> bool:
    return url.startswith("file:")


def local_path(url: str) -> Path:
    return Path(unquote(urlsplit(url).path))


def as_url(location: str, base: Path) -> str:
    """A URL as it is, or a path relative to `base` as a file URL. Placeholders survive."""
    if "://" in location or location.startswith("${"):
        return location.rstrip("/")
    absolute = os.path.abspath(base / os.path.expanduser(location))
    return "file://" + quote(absolute, safe="/${}")


def without_secrets(url: str) -> str:
    """Drop a literal password or conda token. A `${VAR}` that stands for one is no secret."""
    if is_local(url):
        return url

    def user_info(found: re.Match[str]) -> str:
        secret = found[0].rpartition(":")[2]
        return found[0] if VARIABLE.search(secret) or "ssh://" in url else ""

    url = _USER_INFO.sub(user_info, url)
    return _TOKEN.sub(lambda found: found[0] if VARIABLE.search(found[0]) else "", url)


def anonymous(url: str) -> str:
    """The address alone, with no credentials and no placeholder for them."""
    return url if is_local(url) else _TOKEN.sub("", _USER_INFO.sub("", url))


def refuse_secrets(text: str, place: Place) -> None:
    """A recipe's text goes into its locks, so it cannot hold a password."""
    if any(without_secrets(url) != url for url in _REMOTE.findall(text)):
        raise BadInput(
            "this URL holds a password or token, which would be copied into the lock",
            place=place,
            hint="write ${VAR} in its place, and set VAR in the environment",
        )


def unset_variables(url: str) -> list[str]:
    return [name for name in VARIABLE.findall(url) if not os.environ.get(name)]


def expand(url: str) -> str:
    if missing := unset_variables(url):
        raise BadInput(
            f"{without_secrets(url)} needs the variable {missing[0]}, which is not set",
            hint=f"export {missing[0]}=...",
        )
    user_info = re.search(r"://[^/@]*@", url)

    def value(found: re.Match[str]) -> str:
        text = os.environ[found[1]]
        in_user_info = user_info and user_info.start() < found.start() < user_info.end()
        return quote(text, safe="%:") if in_user_info else text

    return VARIABLE.sub(value, url)


def redact(text: str, urls: list[str]) -> str:
    """Put placeholders back into a message from a program that saw `urls` expanded."""
    for name in {name for url in urls for name in VARIABLE.findall(url)}:
        if secret := os.environ.get(name):
            for form in (secret, quote(secret, safe="%:"), quote(secret, safe="")):
                text = text.replace(form, f"${{{name}}}")
    return _REMOTE.sub(lambda found: without_secrets(found[0]), text)
