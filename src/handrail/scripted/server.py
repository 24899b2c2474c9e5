"""A model server on loopback that plays a script, in whichever dialect it is asked."""

import contextlib
import itertools
import json
import socket
import socketserver
import threading
from collections.abc import Callable, Iterable
from dataclasses import replace
from http.server import BaseHTTPRequestHandler
from typing import Any, Self

from handrail.scripted import anthropic, chat, gemini, responses
from handrail.scripted.replies import Json, Reply, Request

Line = Reply | str | Callable[[Request], Reply | str]
"""One line of a script. A string is a reply of plain text."""

_DIALECTS = {"anthropic": anthropic, "chat": chat, "responses": responses, "gemini": gemini}


class ScriptedModel:
    """Plays `script` a line a model call, then `then` for ever. A lone function plays for ever.

    With `side`, a model call that offers no tools gets that answer and leaves the script alone.
    A function runs in its request's own thread, so it may block. What it raises is answered
    with a 400, and raised again when the server closes.
    """

    def __init__(
        self,
        script: Iterable[Line] | Callable[[Request], Reply | str] = (),
        *,
        then: Line = "Done.",
        side: Line | None = None,
        port: int = 0,
        record: bool = True,
    ) -> None:
        self.requests: list[Request] = []
        """Everything that arrived, in order, unless `record` is off."""
        self._lines, self._then = (iter(()), script) if callable(script) else (iter(script), then)
        self._side = side
        self._record = record
        self._numbers = itertools.count(1)
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self._failures: list[Exception] = []
        self._server = _Server(self, port)
        self._thread = threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True)
        self.port: int = self._server.server_address[1]
        self.url = f"http://127.0.0.1:{self.port}"

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()
        if self._failures:
            raise self._failures[0]

    @property
    def turns(self) -> list[Request]:
        """The model calls that the script answered."""
        return [request for request in self.requests if request.dialect and not request.side]

    def _answer(self, request: Request) -> tuple[Reply, int]:
        request.side = self._side is not None and not request.tools
        with self._lock:
            if self._record:
                self.requests.append(request)
            number = next(self._numbers)
            if not request.dialect:
                return _not_a_model_call(request), number
            line = self._side or "" if request.side else next(self._lines, self._then)
        try:
            said = line(request) if callable(line) else line
        except Exception as error:
            self._failures.append(error)
            said = Reply(f"The script failed: {error!r}", status=400)
        reply = Reply(said) if isinstance(said, str) else said
        prefix = "toolu" if request.dialect == "anthropic" else "call"
        calls = [
            replace(call, id=call.id or f"{prefix}_{number}_{index}")
            for index, call in enumerate(reply.calls)
        ]
        self._closing.wait(reply.delay)
        return replace(reply, calls=calls, model=reply.model or request.model), number


def _not_a_model_call(request: Request) -> Reply:
    tokens = len(request.raw) // 4
    if request.route.endswith(("/count_tokens", ":countTokens")):
        return Reply(body=json.dumps({"input_tokens": tokens, "totalTokens": tokens}).encode())
    return Reply(f"The scripted model has nothing at {request.route}.", status=404)


class _Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    allow_reuse_address = True
    request_queue_size = 1024

    def __init__(self, model: ScriptedModel, port: int) -> None:
        self.model = model
        self.connections: set[socket.socket] = set()
        super().__init__(("127.0.0.1", port), _Handler)

    def server_close(self) -> None:
        super().server_close()
        for connection in list(self.connections):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def handle(self) -> None:
        self.server.connections.add(self.connection)
        with contextlib.suppress(ConnectionError):
            super().handle()
        self.server.connections.discard(self.connection)

    def log_message(self, format: str, *args: Any) -> None:
        """The agent owns the terminal."""

    def _serve(self) -> None:
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(self.command, self.path, headers, self._read())
        reply, number = self.server.model._answer(request)
        dialect = _DIALECTS[request.dialect or "chat"]
        if reply.body is not None:
            self._send(reply, reply.body)
        elif reply.status != 200:
            self._send(reply, _json(dialect.error(reply)))
        elif request.streamed:
            self._stream(reply, dialect.stream(reply, request, number))
        else:
            self._send(reply, _json(dialect.whole(reply, request, number)))

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_OPTIONS = _serve

    def _read(self) -> bytes:
        if self.headers.get("transfer-encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("content-length", 0)))
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(chunks)

    def _head(self, reply: Reply, headers: dict[str, str]) -> None:
        self.send_response(reply.status)
        for name, value in (headers | {k.lower(): v for k, v in reply.headers.items()}).items():
            self.send_header(name, value)
        self.end_headers()

    def _send(self, reply: Reply, body: bytes) -> None:
        self._head(reply, {"content-type": "application/json", "content-length": str(len(body))})
        if self.command != "HEAD":
            self.wfile.write(body)

    def _stream(self, reply: Reply, events: Iterable[Json | str]) -> None:
        self._head(reply, {"content-type": "text/event-stream", "transfer-encoding": "chunked"})
        for event in map(_frame, events):
            if reply.before_event and reply.before_event(event) is False:
                self.close_connection = True
                return
            self.wfile.write(b"%x\r\n%s\r\n" % (len(event), event))
        self.wfile.write(b"0\r\n\r\n")


def _json(value: Json) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def _frame(event: Json | str) -> bytes:
    if isinstance(event, str):
        return f"data: {event}\n\n".encode()
    name = f"event: {event['type']}\n" if "type" in event else ""
    return b"%sdata: %s\n\n" % (name.encode(), _json(event))
