"""The channel and the Python index on loopback, so that every tool reads the same bytes."""

import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import requests

from envbuild.config.channels import usual_url
from envbuild.util.files import write_file

SHARDED, WHOLE = "sharded", "whole"


class _Server(ThreadingHTTPServer):
    request_queue_size = 256  # pixi opens many connections at once, and a refused one waits 1 s.

    def handle_error(self, *arguments: object) -> None:
        pass


def serve(folder: Path, port: int) -> str:
    """Serve `folder` as the channels SHARDED and WHOLE. An archive is fetched on first use."""
    upstream = usual_url("conda-forge")

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def log_message(self, *arguments: object) -> None:
            pass

        def do_GET(self) -> None:
            channel, _, rest = self.path.lstrip("/").partition("/")
            is_page = rest.startswith("simple/")
            file = folder / rest / "index.json" if is_page else folder / rest
            is_offered = ".." not in rest and not (channel == WHOLE and "shards" in rest)
            if is_offered and rest.endswith((".conda", ".tar.bz2")) and not file.exists():
                response = requests.get(f"{upstream}/{rest}", timeout=600)
                if response.ok:
                    write_file(file, response.content)
            tag = f'"{file.stat().st_mtime_ns}"' if is_offered and file.is_file() else None
            status = 404 if not tag else 304 if self.headers["If-None-Match"] == tag else 200
            self.send_response(status)
            self.send_header("ETag", tag or "")
            if is_page:
                self.send_header("Content-Type", "application/vnd.pypi.simple.v1+json")
            self.send_header("Cache-Control", "max-age=1200")
            self.send_header("Content-Length", str(file.stat().st_size if status == 200 else 0))
            self.end_headers()
            if status == 200 and self.command == "GET":
                with suppress(ConnectionError), file.open("rb") as content:
                    self.connection.sendfile(content)

        do_HEAD = do_GET

    server = _Server(("127.0.0.1", port), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}"
