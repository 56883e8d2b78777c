"""A chat API on loopback whose replies the caller decides."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Reply = tuple[int, Any]
"""A status and a body."""


def completion(content: str | None, finish_reason: str = "stop") -> Reply:
    choice = {"index": 0, "finish_reason": finish_reason, "message": {"role": "assistant", "content": content}}
    return 200, {"id": "1", "object": "chat.completion", "created": 0, "model": "m", "choices": [choice]}


class _Handler(BaseHTTPRequestHandler):
    server: Any

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        content = body["messages"][0]["content"] if "messages" in body else body["prompt"]
        question = content if isinstance(content, str) else "".join(part.get("text", "") for part in content)
        self.server.requests.append({"question": question, "body": body, "headers": self.headers, "path": self.path})
        self._send(*self.server.respond(body) if self.server.respond else self.server.reply(question))

    def do_GET(self) -> None:
        self._send(200, {"object": "list", "data": [{"id": "m", "object": "model", "owned_by": self.server.owner}]})

    def _send(self, status: int, reply: Any) -> None:
        with suppress(ConnectionError):  # the client has stopped waiting
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Retry-After-Ms", "1")
            self.end_headers()
            self.wfile.write(b"" if reply is None else json.dumps(reply).encode())

    def log_message(self, *_: Any) -> None:
        pass


@contextmanager
def stand_in_api() -> Iterator[Any]:
    """Yields a server with `url`, `requests`, and `reply(question) -> (status, body)`, which may be replaced."""
    server: Any
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        server.requests, server.owner = [], "someone"
        server.respond = None  # like `reply`, but given the whole request
        server.reply = lambda question: completion(question.upper())
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
