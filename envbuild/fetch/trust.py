"""Which servers are trusted. requests, uv and git all get their answer from here."""

import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import urlsplit

from envbuild.fetch.pace import git_settings
from envbuild.model.requirements import PipRequirements
from envbuild.util.urls import Location

if TYPE_CHECKING:
    import ssl

_FILE_VARIABLES = (
    "SSL_CERT_FILE",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "PIP_CERT",
)
_DIRECTORY_VARIABLES = ("SSL_CERT_DIR", "GIT_SSL_CAPATH")
VARIABLES = (*_FILE_VARIABLES, *_DIRECTORY_VARIABLES)
_SYSTEM_BUNDLES = (
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/ssl/ca-bundle.pem",
)
_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[\sA-Za-z0-9+/=]+-----END CERTIFICATE-----")


class Authorities(NamedTuple):
    """The trusted certificate authorities, as a TLS context and as a PEM bundle.

    `unusable` names the variables that are set and lead to no certificate.
    """

    context: "ssl.SSLContext"
    pem: str
    unusable: tuple[str, ...]


def authorities() -> Authorities:
    """Return the system's authorities, and those that any of the usual variables adds."""
    return _load(_settings())


@contextmanager
def child_environment(env: Mapping[str, str]) -> Iterator[dict[str, str]]:
    """Yield `env` with envbuild's certificates and least speed, for uv or git.

    It names a temporary file, so it is valid only within the block.
    """
    plain = git_settings() | {name: value for name, value in env.items() if name not in VARIABLES}
    if not _settings():
        yield plain
        return
    with tempfile.NamedTemporaryFile("w", prefix="envbuild-ca-", suffix=".pem") as bundle:
        bundle.write(authorities().pem)
        bundle.flush()
        yield plain | dict.fromkeys(_FILE_VARIABLES, bundle.name)


def trusted_hosts(pip: PipRequirements) -> tuple[str, ...]:
    """Return the hosts, each perhaps with a port, whose certificates `--trusted-host` waives."""
    hosts = []
    for stated in map(Location, pip.values("--trusted-host")):
        if not stated.unset_variables:
            hosts += [host.strip().lower() for host in stated.expanded().split(",")]
    return tuple(hosts)


def is_trusted_host(url: str, hosts: Iterable[str]) -> bool:
    with suppress(ValueError):
        address = urlsplit(url)
        for host in (urlsplit(host if "://" in host else f"//{host}") for host in hosts):
            if host.hostname == address.hostname and host.port in (None, address.port or 443):
                return True
    return False


def _settings() -> tuple[tuple[str, str], ...]:
    return tuple((name, os.environ[name]) for name in VARIABLES if os.environ.get(name))


@cache
def _load(settings: tuple[tuple[str, str], ...]) -> Authorities:
    import ssl

    import certifi

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    known: dict[str, None] = {}

    @cache
    def add(file: Path) -> bool:
        with suppress(OSError):  # That includes ssl's errors.
            found = _CERTIFICATE.findall(file.read_text("latin-1")) if file.is_file() else []
            if new := [certificate for certificate in found if certificate not in known]:
                context.load_verify_locations(cadata="\n".join(new))
                known.update(dict.fromkeys(new))
            return bool(found)
        return False

    any(add(Path(bundle)) for bundle in (*_SYSTEM_BUNDLES, certifi.where()))
    usable = {name for name, value in settings for file in _files(value) if add(file)}
    unusable = tuple(name for name, _ in settings if name not in usable)
    return Authorities(context, "\n".join([*known, ""]), unusable)


def _files(setting: str) -> Iterator[Path]:
    """Yield the files that a variable names: a file, a directory, or a list of them."""
    for part in [setting] if os.path.exists(setting) else filter(None, setting.split(os.pathsep)):
        path = Path(os.path.expanduser(part))
        yield from sorted(path.glob("*")) if os.path.isdir(path) else [path]
