"""requests, set up with envbuild's certificates, credentials and least speed.

It is apart from `http` because requests is slow to import, and many commands send nothing.
"""

import base64
import http.client
import io
import socket
import threading
import time
import warnings
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any
from urllib.parse import unquote_to_bytes, urlsplit

import requests
from requests.adapters import HTTPAdapter
from requests.utils import get_environ_proxies, get_netrc_auth
from urllib3.connection import HTTPConnection
from urllib3.exceptions import ConnectTimeoutError, InsecureRequestWarning, NameResolutionError
from urllib3.util.connection import allowed_gai_family

from envbuild.fetch import trust
from envbuild.fetch.pace import Pace, TooSlow
from envbuild.version import VERSION

_per_thread = threading.local()
_looking_up = threading.Lock()
_lookups: dict[str, threading.Lock] = {}
_LOOKUP_SECONDS = 10
# The user asked for it, with --trusted-host.
warnings.filterwarnings("ignore", category=InsecureRequestWarning)


def send(
    method: str,
    url: str,
    headers: dict[str, str],
    timeout: tuple[float, float],
    trusted_hosts: Sequence[str],
) -> requests.Response:
    """Send one request on this thread's session, and return the response unread.

    A login in the URL wins over `.netrc`. A user name alone goes with an empty password.
    """
    address = urlsplit(url)
    user_info, _, host = address.netloc.rpartition("@")
    if not hasattr(_per_thread, "session"):
        _per_thread.session = _Session()
    session: _Session = _per_thread.session
    session.adapter.trusted_hosts = trusted_hosts
    origin = f"{address.scheme}://{host}"
    with _looking_up:  # Or every thread would miss the cache at the same moment.
        proxies, from_netrc = _settings(origin, int(time.monotonic()))
    request = requests.PreparedRequest()
    request.prepare(
        method,
        address._replace(netloc=host).geturl(),
        {**session.headers, **headers},
        auth=_Basic(user_info) if user_info else from_netrc,
        cookies=session.cookies,
    )
    return session.send(request, stream=True, timeout=timeout, proxies=proxies)


@lru_cache(maxsize=16)
def _settings(origin: str, second: int) -> tuple[dict[str, str], tuple[str, str] | None]:
    """Return the proxies and the `.netrc` login for a host.

    Looking them up costs as much as a request for a shard, so `second` keeps them for that long.
    """
    return get_environ_proxies(origin), get_netrc_auth(origin)


class _Basic(requests.auth.AuthBase):
    """Basic authentication with a URL's login, byte for byte. requests' own would re-encode it."""

    def __init__(self, user_info: str) -> None:
        self._pair = unquote_to_bytes(user_info if ":" in user_info else f"{user_info}:")

    def __call__(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        request.headers["Authorization"] = f"Basic {base64.b64encode(self._pair).decode()}"
        return request


class _Session(requests.Session):
    def __init__(self) -> None:
        super().__init__()
        self.headers["User-Agent"] = f"envbuild/{VERSION}"
        self.adapter = _Adapter()
        for scheme in ("http://", "https://"):
            self.mount(scheme, self.adapter)

    def rebuild_auth(self, prepared_request: Any, response: Any) -> None:
        """Keep the URL's login after a redirect within a host, where `.netrc` would replace it."""
        leaves = self.should_strip_auth(response.request.url, prepared_request.url)  # type: ignore[no-untyped-call]
        if leaves or "Authorization" not in prepared_request.headers:
            super().rebuild_auth(prepared_request, response)  # type: ignore[no-untyped-call]


class _PacedSocket(io.RawIOBase):
    """Raises `TooSlow` if the server trickles. Only waits after its first byte count."""

    def __init__(self, source: io.RawIOBase) -> None:
        self._source, self._pace, self._has_begun = source, Pace(), False

    def readable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._source.fileno()

    def readinto(self, buffer: Any) -> int | None:
        began = time.monotonic()
        size = self._source.readinto(buffer)
        if size and self._has_begun and self._pace.trickles(size, time.monotonic() - began):
            raise TooSlow
        self._has_begun = True
        return size

    def close(self) -> None:
        self._source.close()
        super().close()


class _PacedResponse(http.client.HTTPResponse):
    """Paces the whole socket, since headers and a redirect's body can trickle as a file can."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.fp = io.BufferedReader(_PacedSocket(self.fp.detach()))


class _SharedLookup(HTTPConnection):
    """Connects by the host's last lookup.

    Resolvers drop some of a burst of lookups, and each then costs five seconds.
    """

    def _new_conn(self) -> socket.socket:
        name = self._dns_host
        with _lookups.setdefault(name, threading.Lock()):
            found = _addresses(name, int(time.monotonic() / _LOOKUP_SECONDS))
        if isinstance(found, socket.gaierror):
            raise NameResolutionError(self.host, self, found)
        try:
            for address in found[:-1]:
                self._dns_host = address
                with suppress(ConnectTimeoutError):  # That includes a refusal.
                    return super()._new_conn()
            self._dns_host = found[-1]
            return super()._new_conn()
        finally:
            self._dns_host = name


@lru_cache(maxsize=16)
def _addresses(host: str, period: int) -> list[str] | socket.gaierror:
    """Return a host's addresses, or why it has none. `period` says how long that holds."""
    try:
        found = socket.getaddrinfo(host, None, allowed_gai_family(), socket.SOCK_STREAM)
    except UnicodeError:  # urllib3 has its own error for such a name.
        return [host]
    except socket.gaierror as error:
        return error
    return [str(entry[4][0]) for entry in found]


@cache
def _own_kind(connection: type[HTTPConnection]) -> type:
    """Return the class of connection with envbuild's least speed and lookups."""
    is_direct = connection._new_conn is HTTPConnection._new_conn  # A SOCKS proxy looks up names.
    bases = (_SharedLookup, connection) if is_direct else (connection,)
    return type(connection.__name__, bases, {"response_class": _PacedResponse})


class _Adapter(HTTPAdapter):
    """Chooses the certificate check for each request, so that no waiver follows a redirect."""

    trusted_hosts: Sequence[str] = ()

    def build_connection_pool_key_attributes(
        self, request: Any, verify: Any, cert: Any = None
    ) -> tuple[Any, Any]:
        is_checked = not trust.is_trusted_host(request.url, self.trusted_hosts)
        host, options = super().build_connection_pool_key_attributes(request, is_checked, cert)
        if is_checked and host["scheme"] == "https":
            options["ssl_context"] = trust.authorities().context
        return host, options

    def get_connection_with_tls_context(self, *arguments: Any, **options: Any) -> Any:
        pool: Any = super().get_connection_with_tls_context(*arguments, **options)
        pool.ConnectionCls = _own_kind(type(pool).ConnectionCls)
        return pool

    def cert_verify(self, conn: Any, url: Any, verify: Any, cert: Any) -> None:
        """Do nothing. The pool has its authorities, and requests must not add its own."""
