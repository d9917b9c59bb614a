"""URLs that may hold secrets: what may be written down, what may be shown, and what is sent.

`Location` is one URL. The functions work on any text that may have URLs in it, such as a pip line
or a program's output.
"""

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
        if "://" in text or text.startswith("${"):
            return cls(text.rstrip("/"))
        absolute = os.path.abspath(base / os.path.expanduser(text))
        return cls("file://" + quote(absolute, safe="/${}"))

    def __str__(self) -> str:
        return masked(self.recorded)

    def __repr__(self) -> str:
        return f"Location({str(self)!r})"

    def __truediv__(self, tail: str) -> "Location":
        return Location(f"{self.text}/{tail}")

    @property
    def is_local(self) -> bool:
        return self.text.startswith("file:")

    @property
    def path(self) -> Path:
        """The file that a local location names."""
        return Path(unquote(urlsplit(as_conda_reads(self.text)).path))

    @property
    def recorded(self) -> str:
        """The form for locks and other files: no literal password or conda token."""
        if self.is_local:
            return self.text

        def login(found: re.Match[str]) -> str:
            password = found[0].rpartition(":")[2]
            return found[0] if VARIABLE.search(password) or "ssh://" in self.text else ""

        url = _LAST_TOKEN.sub(r"\1", _USER_INFO.sub(login, self.text))
        return _TOKEN.sub(lambda found: found[0] if VARIABLE.search(found[0]) else "", url)

    @property
    def anonymous(self) -> str:
        """The address alone, with no credentials and no variable for them."""
        if self.is_local:
            return self.text
        return Location(_TOKEN.sub("", _USER_INFO.sub("", self.text))).recorded

    @property
    def variables(self) -> list[str]:
        return VARIABLE.findall(self.text)

    @property
    def unset_variables(self) -> list[str]:
        return [name for name in self.variables if not os.environ.get(name)]

    def expanded(self) -> str:
        """Return the form to send, with each variable's value. Never store or show it."""
        if missing := self.unset_variables:
            raise BadInput(
                f"{self.recorded} needs the variable {missing[0]}, which is not set",
                hint=f"export {missing[0]}=...",
            )
        login = re.search(r"://[^/@]*@", self.text)

        def value(found: re.Match[str]) -> str:
            text = os.environ[found[1]]
            is_in_login = login and login.start() < found.start() < login.end()
            return quote(text, safe=":") if is_in_login else text

        return VARIABLE.sub(value, self.text)

    def resolved(self, base: Path) -> "Location":
        """Fill in the variables if they lead to a file, so that `is_local` and `path` hold.

        A remote location is returned as it is. A relative path starts at `base`.
        """
        if not (self.is_local or self.text.startswith("${")):
            return self
        refuse_broken(self.expanded(), Place(VARIABLE.sub(r"$\1", self.text)))
        filled = Location.parse(self.expanded(), base)
        return filled if filled.is_local else self

    def with_login(self, sources: Iterable[str]) -> "Location":
        """Add the login of the first URL in `sources` that has one for the same host."""
        return Location(with_logins(self.text, sources))


def as_conda_reads(url: str) -> str:
    """Turn `file://home/x`, which Open-CE's builder writes, into `file:///home/x`."""
    return re.sub(r"^file://(?!/|(localhost|127\.0\.0\.1|\[?::1\]?)/|\$\{)", "file:///", url)


def without_fragment(address: str) -> str:
    """Remove the `/#/` that a browser shows at the end of MIT's channel, and users paste."""
    return re.sub(r"/#(/.*)?$", "", address).rstrip("/")


def refuse_broken(text: str, place: Place | None) -> None:
    """Refuse a URL whose password could not be told from its address, without quoting it."""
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
    """Apply `refuse_broken` to each line of another tool's lock.

    Call it before parsing, since a parser's message could quote part of a password.
    """
    for number, line in enumerate(text.split("\n"), 1):
        if "@" in line and ("://" in line or not line.lstrip().startswith("#")):
            refuse_broken(line.strip(), Place(file, number))


def refuse_secrets(text: str, place: Place) -> None:
    """Refuse a literal password or token in a recipe's text, which goes into its locks."""
    refuse_broken(text, place)
    if any(
        Location(url).recorded != url or _QUERY_SECRET.search(url) for url in _REMOTE.findall(text)
    ):
        raise BadInput(
            "this URL holds a password or token, which would be copied into the lock",
            place=place,
            hint="write ${VAR} in its place, and set VAR in the environment",
        )


def with_logins(text: str, sources: Iterable[str]) -> str:
    """Give each URL in `text` the login that `sources` state for its host."""
    for scheme, user, host in re.findall(r"(https?://)([^/\s]+@)([^/\s]+)", " ".join(sources)):
        text = text.replace(f"{scheme}{host}/", f"{scheme}{user}{host}/")
    return text


def without_logins(text: str) -> str:
    """Remove the user name and password from each http or https URL in `text`."""
    return re.sub(r"(https?://)[^/\s]*@", r"\1", text)


def with_placeholders(text: str, sources: Iterable[str]) -> str:
    """Undo the expansion of the URLs in `sources` in a program's output, and drop all logins."""
    text = without_logins(text)
    for source in sources:
        # The start of each URL, up to its last variable.
        for start in re.findall(r"(?:\w+://|\$(?=\{))\S*\}", _USER_INFO.sub("", source)):
            if not Location(start).unset_variables:
                text = text.replace(_USER_INFO.sub("", Location(start).expanded()), start)
    return text


def redact(text: str, sources: list[str]) -> str:
    """Make a program's message safe to show, given the URLs that the program was handed.

    A variable's value of under six characters is left, since it could be any word.
    """
    text = with_placeholders(text, sources)
    for name in {name for url in sources for name in VARIABLE.findall(url)}:
        if len(secret := os.environ.get(name, "")) >= 6:
            for form in (secret, quote(secret, safe=":"), quote(secret, safe="")):
                text = text.replace(form, f"${{{name}}}")
    return masked(_REMOTE.sub(lambda found: Location(found[0]).recorded, text))


def masked(text: str) -> str:
    """Replace whatever looks like a URL's password or token with `***`."""
    text = _PASSWORD.sub(lambda m: m[0] if re.search(r":\d+/", m[0]) else f"{m[1]}***@", text)
    return re.sub(f"({_QUERY_SECRET.pattern})[^&\\s'\"]+", r"\1***", text, flags=re.I)
