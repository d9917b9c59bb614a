"""A web server on the loopback interface, through which a library or a program asks envbuild."""

import secrets
import threading
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer

# Not the usual loopback address, which a user may reach through a proxy on purpose.
HOST = "127.0.0.2"


class LoopbackServer(ThreadingTCPServer):
    """Answers GET requests below `url`, which other users of the host cannot guess.

    `answer` gets the rest of the path, and returns the status and the body. Each connection has
    a thread of its own.
    """

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, answer: Callable[[str], tuple[int, bytes]]) -> None:
        super().__init__((HOST, 0), _Handler)
        self.answer = answer
        self.origin = f"http://{HOST}:{self.server_address[1]}"
        self.root = f"/{secrets.token_hex(16)}"
        self.url = self.origin + self.root
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()

    def handle_error(self, request: object, client_address: object) -> None:
        """Say nothing, since clients drop the requests that they no longer need."""


class _Handler(BaseHTTPRequestHandler):
    server: LoopbackServer
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1

    def do_GET(self) -> None:
        # A client that takes the server for its proxy sends the whole URL.
        path, start = self.path.removeprefix(self.server.origin), f"{self.server.root}/"
        status, body = 404, b""
        if path.startswith(start):
            status, body = self.server.answer(path.removeprefix(start))
        self.send_response_only(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        pass
