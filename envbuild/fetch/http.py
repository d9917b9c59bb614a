"""HTTP with time limits and retries. No message from here holds a secret."""

import os
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeVar

from envbuild.errors import BadInput, DownloadFailed
from envbuild.util import urls
from envbuild.version import VERSION

if TYPE_CHECKING:
    import requests

T = TypeVar("T")

WAYS_ON = (
    "add a mirror to channels.yaml, set HTTPS_PROXY, or pass --offline to use the cache "
    "and local mirrors"
)
OFFLINE_HINT = "run the command once without --offline, or add a local mirror"
# How long a server may be silent. A proxy may fetch a large file whole before it answers.
INDEX_SECONDS, FILE_SECONDS = 7, 30
_CONNECT_SECONDS = 4
_SYSTEM_CERTIFICATES = ("/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/certs/ca-certificates.crt")
_per_thread = threading.local()


class Failure(Exception):
    """One location failed. `tries` is how often in all it is worth asking."""

    def __init__(self, reason: str, tries: int = 1, status: int | None = None) -> None:
        super().__init__(reason)
        self.tries = tries
        self.status = status

    @property
    def is_absence(self) -> bool:
        return self.status in (404, 410)


def failed(what: str, reasons: dict[str, Failure], hint: str = WAYS_ON) -> DownloadFailed:
    lines = [f"  {urls.without_secrets(url)}: {reason}" for url, reason in reasons.items()]
    if any(reason.status in (401, 403) for reason in reasons.values()):
        hint = "give the credentials as ${VAR} in the channel's URL, or in ~/.netrc"
    return DownloadFailed("\n".join([what, *lines]), hint=hint)


def retrying(attempt: Callable[[], T], progress: Callable[[], int] = lambda: 0) -> T:
    """Repeat `attempt` with growing pauses. A failure that got further does not count."""
    failures, furthest = 0, progress()
    while True:
        try:
            return attempt()
        except Failure as failure:
            failures = 0 if progress() > furthest else failures + 1
            furthest = max(furthest, progress())
            if failures >= failure.tries or failure.tries == 1:
                raise
            time.sleep(0.1 * 2**failures)


@contextmanager
def get(
    url: str,
    headers: dict[str, str] | None = None,
    *,
    head: bool = False,
    seconds: float = FILE_SECONDS,
) -> Iterator["requests.Response"]:
    """Stream a response. Any network fault inside the block becomes a `Failure`."""
    import requests
    import urllib3

    patience = _patience(seconds)
    try:
        with _connection().request(
            "HEAD" if head else "GET",
            urls.expand(url),
            headers=headers,
            stream=True,
            timeout=(min(_CONNECT_SECONDS, patience), patience),
        ) as response:
            if (status := response.status_code) >= 400:
                tries = 5 if status >= 500 or status in (408, 429) else 1
                raise Failure(f"HTTP {status} {response.reason}", tries, status)
            yield response
    except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
        raise _described(error, url, patience) from None


def body(response: "requests.Response", *, decode: bool = False) -> Iterator[bytes]:
    """Each block as soon as it arrives, so that a cut connection loses nothing."""
    while block := response.raw.read1(1 << 20, decode_content=decode):
        yield block


def _described(error: Exception, url: str, patience: float) -> Failure:
    text = f"{type(error).__name__}: {error}"
    for pattern, reason, tries in (
        ("ProxyError", "the proxy cannot be reached, or refused", 2),
        ("SSLError", "its TLS certificate is not trusted (set SSL_CERT_FILE to your CA)", 1),
        ("NameResolutionError", "the host name is unknown", 1),
        ("ConnectTimeout", "no connection in time", 1),
        ("Read timed out", f"silent for {patience:g} s (ENVBUILD_TIMEOUT waits longer)", 2),
        ("Connection refused", "connection refused", 2),
        ("unreachable", "the network is unreachable", 1),
        ("IncompleteRead|Connection (broken|aborted|reset)", "the connection was cut", 5),
    ):
        if re.search(pattern, text):
            return Failure(reason, tries)
    return Failure(urls.redact(text, [url]), 2)


def _patience(usual: float) -> float:
    stated = os.environ.get("ENVBUILD_TIMEOUT") or str(usual)
    if not re.fullmatch(r"\d*\.?\d+", stated) or not float(stated):
        raise BadInput(f"ENVBUILD_TIMEOUT must be a number of seconds, not '{stated}'")
    return float(stated)


def _connection() -> "requests.Session":
    import requests

    if not hasattr(_per_thread, "connection"):
        made = _per_thread.connection = requests.Session()
        made.headers["User-Agent"] = f"envbuild/{VERSION}"
        # A site's own CA is in the system's bundle, not in the one that requests ships.
        bundles = (os.environ.get("SSL_CERT_FILE", ""), *_SYSTEM_CERTIFICATES)
        made.verify = next((bundle for bundle in bundles if os.path.isfile(bundle)), True)
    connection: requests.Session = _per_thread.connection
    return connection
