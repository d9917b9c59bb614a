"""URLs that may hold secrets: what may be written down, and what is sent."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from envbuild.errors import BadInput, Place

VARIABLE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}")
_USER_INFO = re.compile(r"(?<=://)[^/\s]*@")
# A password with a character that ends a URL's authority, so that it would pass for a port.
_BROKEN_AUTHORITY = re.compile(
    r"""https?://[^/@\s\[]*:(?!\d*(/|$)|\$\{)[^/@\s]*/       # me:pa/ss@host
      | (?<!git\+)https?://[^/@\s]*:\d*/[^@\s]*[^/@\s]@      # me:12/34@host
      | https?://[^/@\s]*[#?\\][^/\s]*@                      # me:pa#ss@host
      | https?://[^/@\s]*:(?!\d+\s)[^/@\s]*\s[^/@]*[^/@\s]@  # me:pa ss@host
      | (?<!git\+)https?://[^/\s]*:(?!\$\{?\w+\}?@)[^/\s]*@(   # me:p@ss/word@host
            (?!localhost/)[^/@\s.:$]*/\S*[^/@\s]@
          | [^/@\s]*/\S*[^/@\s]@(localhost|[\w.-]+(\.[a-z]+|:\d+)|\d+(\.\d+){3})(/|$)
        )
    """,
    re.I | re.X,
)
# Credentials in an address whose `https://` is missing or mistyped, so that it passes for a path.
_NO_SCHEME = re.compile(
    r"""(^|\s)(?!\S*://|file:|[.~]|/[^/]|\$\{)(\w+:?/+|//)?(
          [^/:@\s]+:\S*@[\w\[$]                              # me:pass@host
        | [^/:\s]+:[^/\s]*@[\w\[$]                           # me@site.org:pass@host
        | [^/@\s]+@[\w-]+(\.[\w-]+)+(:\d+)?/                 # token@host.org/
        | [\w-]+(\.[\w-]+)+(:\d+)?/t/(\S+/|[\w-]+$)          # host.org/t/token/
    )""",
    re.X,
)
_PASSWORD = re.compile(r"(://[^/:\s]*:)(?!\$\{\w+\}@)\S*[^/\s]@")
_QUERY_SECRET = re.compile(r"[?&]\w*(token|key|sig|signature|password|secret)=(?!\$\{)", re.I)
_TOKEN = re.compile(r"(?<=[^/])/t/[^/\s]+(?=/)")
# It may also end the URL. Deeper in a path, such as `/wheels/t/torch`, that is just a directory.
_LAST_TOKEN = re.compile(r"""^(https?://[^/\s]+)/t/[\w-]+(?=[.:,;'")]*$)""")
_REMOTE = re.compile(r"https?://[^\s]+")


@dataclass(frozen=True, repr=False)
class Location:
    """A URL as a file states it. A path is a `file:` URL.

    `text` may hold a password or a `${VARIABLE}`, so choose the form that suits the reader:

        text        https://me:${TOKEN}@host/main    https://me:hunter2@host/main
        recorded    https://me:${TOKEN}@host/main    https://host/main
        anonymous   https://host/main                https://host/main
        expanded()  https://me:hunter2@host/main     https://me:hunter2@host/main

    `str()` and `repr()` give the form for messages, which never holds a secret.
    """

    text: str

    @classmethod
    def parse(cls, text: str, base: Path) -> "Location":
        """Read a URL, or a path that starts at `base`."""
        return cls(as_url(text, base))

    def __str__(self) -> str:
        return masked(self.recorded)

    def __repr__(self) -> str:
        return f"Location({str(self)!r})"

    def __truediv__(self, tail: str) -> "Location":
        return Location(f"{self.text}/{tail}")

    @property
    def is_local(self) -> bool:
        return is_local(self.text)

    @property
    def path(self) -> Path:
        """The file that a local location names."""
        return local_path(self.text)

    @property
    def recorded(self) -> str:
        """The form for locks and other files: no literal password or conda token."""
        return without_secrets(self.text)

    @property
    def anonymous(self) -> str:
        """The address alone, with no credentials and no variable for them."""
        return anonymous(self.text)

    @property
    def variables(self) -> list[str]:
        return VARIABLE.findall(self.text)

    @property
    def unset_variables(self) -> list[str]:
        return unset_variables(self.text)

    def expanded(self) -> str:
        """Return the form to send, with each variable's value. Never store or show it."""
        return expand(self.text)


def is_local(url: str) -> bool:
    return url.startswith("file:")


def local_path(url: str) -> Path:
    return Path(unquote(urlsplit(as_conda_reads(url)).path))


def as_conda_reads(url: str) -> str:
    """Conda reads `file://home/x`, which Open-CE's builder writes, as `file:///home/x`."""
    return re.sub(r"^file://(?!/|(localhost|127\.0\.0\.1|\[?::1\]?)/|\$\{)", "file:///", url)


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

    url = _LAST_TOKEN.sub(r"\1", _USER_INFO.sub(user_info, url))
    return _TOKEN.sub(lambda found: found[0] if VARIABLE.search(found[0]) else "", url)


def anonymous(url: str) -> str:
    """The address alone, with no credentials and no placeholder for them."""
    return url if is_local(url) else without_secrets(_TOKEN.sub("", _USER_INFO.sub("", url)))


def masked(text: str) -> str:
    """A message with whatever looks like a URL's password or token hidden."""
    text = _PASSWORD.sub(lambda m: m[0] if re.search(r":\d+/", m[0]) else f"{m[1]}***@", text)
    return re.sub(f"({_QUERY_SECRET.pattern})[^&\\s'\"]+", r"\1***", text, flags=re.I)


def refuse_broken(text: str, place: Place | None) -> None:
    """Refuse, without quoting it, a URL whose password could not be told from its address."""
    if _BROKEN_AUTHORITY.search(text):
        raise BadInput(
            "this URL's port is not a number, or its password has a character that ends a host",
            place=place,
            hint="write the password as ${VAR}, or write its '/' as %2F, '#' as %23, '?' as %3F "
            "and ' ' as %20; write any other '@' as %40",
        )
    if _NO_SCHEME.search(text):
        raise BadInput(
            "this address has credentials and no scheme",
            place=place,
            hint="start it with https://, or with ./ if it is a path",
        )


def refuse_broken_lines(text: str, file: str) -> None:
    """For another tool's lock, before any part of a URL in it can be quoted."""
    for number, line in enumerate(text.split("\n"), 1):
        if "@" in line and ("://" in line or not line.lstrip().startswith("#")):
            refuse_broken(line.strip(), Place(file, number))


def refuse_secrets(text: str, place: Place) -> None:
    """A recipe's text goes into its locks, so it cannot hold a password."""
    refuse_broken(text, place)
    if any(
        without_secrets(url) != url or _QUERY_SECRET.search(url) for url in _REMOTE.findall(text)
    ):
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
        return quote(text, safe=":") if in_user_info else text

    return VARIABLE.sub(value, url)


def located(url: str, base: Path) -> str:
    """Expand a URL that may turn out to be a path. A remote one keeps its placeholders."""
    if url.startswith("${") or is_local(url):
        refuse_broken(expand(url), Place(VARIABLE.sub(r"$\1", url)))
        expanded = as_url(expand(url), base)
        return expanded if is_local(expanded) else url
    return url


def with_credentials(text: str, sources: Iterable[str]) -> str:
    """Give each URL in `text` the credentials that `sources` state for its host."""
    for scheme, user, host in re.findall(r"(https?://)([^/\s]+@)([^/\s]+)", " ".join(sources)):
        text = text.replace(f"{scheme}{host}/", f"{scheme}{user}{host}/")
    return text


def unexpand(text: str, sources: Iterable[str]) -> str:
    """Take credentials out of the URLs in a program's output, and put placeholders back."""
    text = re.sub(r"(https?://)[^/\s]*@", r"\1", text)
    for source in sources:
        for start in re.findall(r"(?:\w+://|\$(?=\{))\S*\}", re.sub(r"://[^/\s]*@", "://", source)):
            if not unset_variables(start):
                text = text.replace(re.sub(r"://[^/\s]*@", "://", expand(start)), start)
    return text


def redact(text: str, sources: list[str]) -> str:
    """Make a message safe to show. A short value is left, since it could be any word."""
    text = unexpand(text, sources)
    for name in {name for url in sources for name in VARIABLE.findall(url)}:
        if len(secret := os.environ.get(name, "")) >= 6:
            for form in (secret, quote(secret, safe=":"), quote(secret, safe="")):
                text = text.replace(form, f"${{{name}}}")
    return masked(_REMOTE.sub(lambda found: without_secrets(found[0]), text))
