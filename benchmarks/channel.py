"""conda-forge on loopback, so that every tool reads the same bytes and no network adds noise."""

import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import requests

from envbuild.config.channels import usual_url
from envbuild.util.files import write_file


def serve(folder: Path) -> str:
    """Serve `folder`, fetching what its `main` channel lacks from conda-forge once."""
    upstream = usual_url("conda-forge")

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def log_message(self, *arguments: object) -> None:
            pass

        def do_GET(self) -> None:
            file = folder / self.path.lstrip("/")
            channel, _, rest = self.path.lstrip("/").partition("/")
            is_wanted = rest.endswith((".conda", ".tar.bz2", "repodata.json", "repodata.json.zst"))
            if channel == "main" and is_wanted and not file.exists():
                response = requests.get(f"{upstream}/{rest}", timeout=600)
                if response.ok:
                    write_file(file, response.content)
            tag = f'"{file.stat().st_mtime_ns}"' if file.is_file() else None
            status = 404 if not tag else 304 if self.headers["If-None-Match"] == tag else 200
            self.send_response(status)
            self.send_header("ETag", tag or "")
            self.send_header("Content-Length", str(file.stat().st_size if status == 200 else 0))
            self.end_headers()
            if status == 200 and self.command == "GET":
                with suppress(ConnectionError), file.open("rb") as content:
                    self.connection.sendfile(content)

        do_HEAD = do_GET

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.handle_error = lambda *arguments: None  # type: ignore[method-assign]
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}"
