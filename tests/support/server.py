"""A loopback file server that can misbehave on request."""

import base64
import hashlib
import io
import ssl
import threading
from collections import Counter
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote


class Request(NamedTuple):
    path: str
    status: int
    range: str | None


class Drip(NamedTuple):
    """`size` bytes at a time. With `headers`, those are slow too."""

    size: int
    pause: float
    headers: bool = False


class _Dripping(io.RawIOBase):
    def __init__(self, stream, drip, stopping):
        self._stream, self._drip, self._stopping = stream, drip, stopping

    def write(self, data):
        for start in range(0, len(data), self._drip.size):
            if not self._stopping.wait(self._drip.pause):
                self._stream.write(data[start : start + self._drip.size])


class Server:
    """`faults` maps a part of a path to what the next requests for it get, one entry each:
    a status, "cut" (half the body), "stall" (half, then silence) or "truncate" (half, as if whole).
    (429, "10") is a status with that Retry-After, "endless" a body that never ends, and
    (302, URL) a redirect. A `Drip` sends the answer slowly, and "crumb" cuts it after one byte.
    With `certificate`, a PEM file that also holds the key, it speaks TLS.
    `ranges` is "taken", "absent", or "ignored" although they are promised. `sent` counts the bytes
    of each path's bodies, also of those that the client then drops. `downloads` are the paths
    that were sent whole to a GET with no range.
    """

    def __init__(self, root, certificate=None):
        self.root = Path(root)
        self.faults = {}
        self.requests = []
        self.credentials = None
        self.ranges = "taken"
        self.refuses_head = False
        self.sent = Counter()
        self.downloads = []
        self.stopping = threading.Event()
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.owner = self
        self.url = f"http{'s' if certificate else ''}://127.0.0.1:{self._http.server_port}"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            self._http.socket = context.wrap_socket(self._http.socket, server_side=True)
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()

    def stop(self):
        if not self.stopping.is_set():
            self.stopping.set()
            self._http.shutdown()
            self._http.server_close()

    def next_fault(self, path):
        pending = [faults for part, faults in self.faults.items() if part in path and faults]
        return pending[0].pop(0) if pending else None


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def do_GET(self):
        with suppress(ConnectionError, ssl.SSLError):
            self._serve(self.server.owner)

    do_HEAD = do_GET

    def _serve(self, server):
        file = server.root / unquote(self.path.partition("?")[0]).lstrip("/")
        if file.is_dir():
            file /= "index.json" if (file / "index.json").exists() else "index.html"
        if server.credentials:
            expected = "Basic " + base64.b64encode(server.credentials.encode()).decode()
            if self.headers["Authorization"] != expected:
                return self._answer(401)
        if server.refuses_head and self.command == "HEAD":
            return self._answer(405)
        if not file.is_file():
            return self._answer(404)
        fault = server.next_fault(self.path)
        drip, fault = (fault, None) if isinstance(fault, Drip) else (None, fault)
        if isinstance(fault, int):
            return self._answer(fault)
        if isinstance(fault, tuple):
            return self._answer(
                fault[0], {"Location" if fault[0] < 400 else "Retry-After": fault[1]}
            )
        if fault == "endless":
            self._answer(200, length=1 << 50)
            while not server.stopping.is_set():
                self.wfile.write(bytes(1 << 16))
        data = file.read_bytes()
        headers = {"ETag": f'"{hashlib.md5(data).hexdigest()}"'}
        headers["Accept-Ranges"] = "none" if server.ranges == "absent" else "bytes"
        headers["Content-Type"] = "text/html" if file.suffix == ".html" else "binary/octet-stream"
        if file.name == "index.json":
            headers["Content-Type"] = "application/vnd.pypi.simple.v1+json"
        if self.headers["If-None-Match"] == headers["ETag"]:
            return self._answer(304, headers)
        status = 200
        if (wanted := self.headers["Range"]) and server.ranges == "taken":
            first, _, last = wanted.removeprefix("bytes=").partition("-")
            start = int(first) if first else max(0, len(data) - int(last))
            end = min(int(last) + 1, len(data)) if first and last else len(data)
            if start >= len(data):
                return self._answer(416)
            headers["Content-Range"] = f"bytes {start}-{end - 1}/{len(data)}"
            status, data = 206, data[start:end]
        body = data[: 1 if fault == "crumb" else len(data) // 2] if fault else data
        self._answer(status, headers, body, len(body if fault == "truncate" else data), drip)
        return server.stopping.wait(60) if fault == "stall" else None

    def _answer(self, status, headers=None, body=b"", length=0, drip=None):
        self.server.owner.requests.append(Request(self.path, status, self.headers["Range"]))
        self.send_response(status)
        for name, value in ((headers or {}) | {"Content-Length": length}).items():
            self.send_header(name, str(value))
        stream = _Dripping(self.wfile, drip, self.server.owner.stopping) if drip else self.wfile
        self.wfile = stream if drip and drip.headers else self.wfile
        self.end_headers()
        if self.command == "GET":
            self.server.owner.sent[self.path] += len(body)
            if status == 200 and not self.headers["Range"]:
                self.server.owner.downloads.append(self.path)
            stream.write(body)
