"""HTTP requests with retries, and with limits on time and size.

Every download goes through `get`. No message from here holds a secret.
"""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from time import monotonic, sleep
from typing import TYPE_CHECKING, TypeVar

from envbuild.errors import BadInput, DownloadFailed
from envbuild.fetch import trust
from envbuild.fetch.pace import Pace, TooSlow, too_slow
from envbuild.util import urls
from envbuild.util.urls import Location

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
# How long a server that says it is busy is waited for, in all.
BUSY_SECONDS = 120
_LONGEST_PAUSE = 10
# A slice of a zstd stream unpacks to 16 MiB at most.
_ZSTD_SLICE = 512


class Failure(Exception):
    """One location could not give a file.

    `tries` is how often in all it is worth asking. A server that is busy has a `retry_after`, and
    is asked until BUSY_SECONDS have passed.
    """

    def __init__(
        self,
        reason: str,
        tries: int = 1,
        status: int | None = None,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(reason)
        self.tries = tries
        self.status = status
        self.retry_after = retry_after

    @property
    def is_absence(self) -> bool:
        return self.status in (404, 410)


class Outage(Failure):
    """The server gave no answer, so it is no use asking it for another file."""


class NotPacked(Failure):
    """What arrived is not zstd data."""


def refusal(status: int, reason: str = "", retry_after: float | None = None) -> Failure:
    """Return the failure for an HTTP error status, which says whether to try again."""
    text = f"HTTP {status} {reason}".rstrip()
    if status < 500 and status not in (408, 429):
        return Failure(text, 1, status)
    return Failure(text, 5, status, 0 if retry_after is None and status == 429 else retry_after)


def too_large(limit: int) -> Failure:
    size = f"{limit >> 30} GiB" if limit >> 30 else f"{limit >> 20} MiB"
    return Failure(f"it is larger than the limit of {size}")


def failed(what: str, reasons: Mapping[Location, Failure], hint: str = WAYS_ON) -> DownloadFailed:
    """Return the error for a file that no location gave, with each location's reason."""
    lines = [f"  {location}: {reason}" for location, reason in reasons.items()]
    if any(reason.status in (401, 403) for reason in reasons.values()):
        hint = "give the credentials as ${VAR} in the channel's URL, or in ~/.netrc"
    elif any(reason.retry_after is not None for reason in reasons.values()):
        hint = f"the server is busy, and envbuild waits {BUSY_SECONDS} s at most: try again later"
    return DownloadFailed(urls.masked("\n".join([what, *lines])), hint=hint)


@contextmanager
def get(
    location: Location,
    headers: dict[str, str] | None = None,
    *,
    head: bool = False,
    seconds: float = FILE_SECONDS,
    trusted_hosts: Sequence[str] = (),
) -> Iterator["requests.Response"]:
    """Stream a response. Any network fault inside the block becomes a `Failure`."""
    import requests
    import urllib3

    from envbuild.fetch.session import send

    patience = _patience(seconds)
    method, timeout = "HEAD" if head else "GET", (min(_CONNECT_SECONDS, patience), patience)
    try:
        try:
            response = send(method, location.expanded(), headers or {}, timeout, trusted_hosts)
        except ValueError:  # Its text quotes pieces of the URL, which may be a password's.
            raise Failure("it is not a valid URL") from None
        with response:
            if (status := response.status_code) >= 400:
                _keep_connection(response)
                raise refusal(status, response.reason, _retry_after(response))
            yield response
    except TooSlow:
        raise Outage(too_slow()) from None
    except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
        raise _described(error, location, patience) from None


def body(response: "requests.Response", *, decode: bool = False) -> Iterator[bytes]:
    """Yield each block as soon as it arrives, so that a cut connection loses nothing."""
    while block := response.raw.read1(1 << 20, decode_content=decode):
        yield block


def limited(blocks: Iterable[bytes], limit: int) -> Iterator[bytes]:
    """Pass the blocks on, and raise `Failure` once they add up to more than `limit` bytes."""
    size = 0
    for block in blocks:
        if (size := size + len(block)) > limit:
            raise too_large(limit)
        yield block


def decompressed(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """Yield the content of one or more zstd frames, in pieces that need little memory."""
    import zstandard

    decompressor = zstandard.ZstdDecompressor()
    frame = decompressor.decompressobj()
    try:
        for block in blocks:
            for start in range(0, len(block), _ZSTD_SLICE):
                pending = block[start : start + _ZSTD_SLICE]
                while pending:
                    frame = decompressor.decompressobj() if frame.eof else frame
                    yield frame.decompress(pending)
                    pending = frame.unused_data
    except zstandard.ZstdError as error:
        raise NotPacked(f"it is damaged: {error}") from None
    if not frame.eof:
        raise Failure("it is truncated", 3)


def retrying(attempt: Callable[[], T], progress: Callable[[], int] = lambda: 0) -> T:
    """Repeat `attempt` with growing pauses. A failure that got further does not count.

    `progress` is also called during a pause, and may end it by raising.
    """
    failures, furthest, busy, waited = 0, progress(), 0, 0.0
    pace = Pace()
    while True:
        began = monotonic()
        try:
            return attempt()
        except Failure as failure:
            if failure.retry_after is None:
                gain = max(0, progress() - furthest)
                failures, furthest = 0 if gain else failures + 1, furthest + gain
                if failures >= failure.tries or failure.tries == 1:
                    raise
                pause = 0.1 * 2**failures
                if gain and pace.trickles(gain, monotonic() - began + pause):
                    raise Outage(f"{too_slow()}, and {failure}") from None
            else:
                busy += 1
                pause = max(failure.retry_after, min(0.1 * 2**busy, _LONGEST_PAUSE))
                if (waited := waited + pause) > BUSY_SECONDS:
                    raise
        while pause > 0:
            sleep(min(pause, 0.25))
            pause -= 0.25
            progress()


def _keep_connection(response: "requests.Response") -> None:
    """Read a short 404's body, since closing it unread would cost the next request a handshake."""
    length = response.headers.get("Content-Length", "")
    if response.status_code == 404 and length.isdecimal() and int(length) < 4096:
        response.raw.drain_conn()


def _retry_after(response: "requests.Response") -> float | None:
    import urllib3

    with suppress(KeyError, ValueError, urllib3.exceptions.InvalidHeader):
        return urllib3.Retry().parse_retry_after(response.headers["Retry-After"])
    return None


def _described(error: Exception, location: Location, patience: float) -> Failure:
    """Turn a network library's error into a short reason, and decide how often to try."""
    text = f"{type(error).__name__}: {error}"
    if "CERTIFICATE_VERIFY_FAILED" in text:
        unusable = [f"{name} names no certificate" for name in trust.authorities().unusable]
        advice = "; ".join(unusable) or "set SSL_CERT_FILE to your CA"
        return Outage(f"its TLS certificate is not trusted ({advice})")
    for pattern, reason, tries in (
        ("ProxyError", "the proxy cannot be reached, or refused", 2),
        ("SSLError", "the TLS connection failed", 2),
        ("NameResolutionError", "the host name is unknown", 1),
        ("ConnectTimeout", "no connection in time", 1),
        ("Read timed out", f"silent for {patience:g} s (ENVBUILD_TIMEOUT waits longer)", 2),
        ("Connection refused", "connection refused", 2),
        ("unreachable", "the network is unreachable", 1),
        ("IncompleteRead|Connection (broken|aborted|reset)", "the connection was cut", 5),
    ):
        if re.search(pattern, text):
            return (Failure if tries > 2 else Outage)(reason, tries)
    return Failure(urls.redact(text, [location.text]), 2)


def _patience(usual: float) -> float:
    """Return how many seconds a server may be silent."""
    stated = os.environ.get("ENVBUILD_TIMEOUT") or str(usual)
    if not re.fullmatch(r"\d*\.?\d+", stated) or not float(stated):
        raise BadInput(f"ENVBUILD_TIMEOUT must be a number of seconds, not '{stated}'")
    return float(stated)
