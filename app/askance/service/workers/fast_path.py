"""A short cut past ASGI for the usual request: one small POST of a payment.

uvicorn's request cycle costs as much as scoring does. Anything less plain (chunked, pipelined,
large, refused, or closing the connection) takes the ordinary way.

A caller's requests mostly differ in their bodies alone. So what the parser and the checks made of a
head is remembered, and the same bytes are not read again.
"""

import asyncio

from uvicorn.protocols.http.httptools_impl import STATUS_LINE

from askance.service.limits import SMALL_BYTES
from askance.service.routes.asgi_app import AsgiApp, Shortcut
from askance.service.routes.calls import Reply
from askance.service.workers.connection import Connection

_MOST_HEADS, _LONGEST_HEAD = 1024, 2048
# Each with the length of its body. A process serves one app, whose keys never change.
_heads: dict[bytes, tuple[int, Shortcut]] = {}


class _Cycle:
    """What uvicorn reads and sets on the request in hand, so that it still queues pipelined
    requests behind this one and drains it on shutdown."""

    response_started = response_complete = disconnected = False
    keep_alive = more_body = True
    message_event = asyncio.Event()  # set when a client goes; nothing here waits on it


class FastConnection(Connection):
    app: AsgiApp
    _between_requests = True
    _shortcut: Shortcut | None = None  # of a fast request, while its body arrives
    _whole: tuple[bytes, bytes] | None = None  # the head and body, if these bytes are one request

    def data_received(self, data: bytes) -> None:
        if self._between_requests and len(data) <= _LONGEST_HEAD + SMALL_BYTES:
            head, _, body = data.partition(b"\r\n\r\n")
            if (known := _heads.get(head)) and known[0] == len(body) and self._is_free():
                self._unset_keepalive_if_required()
                self.cycle = self._fast = _Cycle()  # type: ignore[assignment]
                return self._answer(known[1], body)
            self._whole = head, body
        super().data_received(data)
        self._whole = None
        return None

    def on_message_begin(self) -> None:
        self._between_requests = False
        super().on_message_begin()

    def _start(self) -> None:
        parser = self.parser
        path, _, query = self.url.partition(b"?")
        if (
            0 < int(self._fields.get(b"content-length", 0)) <= SMALL_BYTES
            and parser.get_method() == b"POST"
            and parser.get_http_version() == "1.1"
            and parser.should_keep_alive()
            and not (self.expect_100_continue or parser.should_upgrade() or b"%" in path)
            and self._is_free()
            and (shortcut := self.app.shortcut(path.decode("latin-1"), self._fields, query))
        ):
            self.cycle = self._fast = _Cycle()  # type: ignore[assignment]
            self._shortcut, self._body = shortcut, b""
        else:
            super()._start()

    def on_body(self, body: bytes) -> None:
        if self._shortcut is None:
            super().on_body(body)
        else:
            self._body += body
            self._head_bytes = 0

    def on_message_complete(self) -> None:
        shortcut, whole = self._shortcut, self._whole
        self._shortcut = self._whole = None
        self._between_requests = True
        if shortcut is None:
            return super().on_message_complete()
        if whole and whole[1] == self._body and len(whole[0]) <= _LONGEST_HEAD:
            if len(_heads) == _MOST_HEADS:
                _heads.clear()
            _heads[whole[0]] = len(self._body), shortcut
        return self._answer(shortcut, self._body)

    def _is_free(self) -> bool:
        busy = self.cycle is not None and not self.cycle.response_complete
        return not (busy or self.flow.write_paused or self.server_state.lame_duck)

    def _answer(self, shortcut: Shortcut, body: bytes) -> None:
        self._fast.more_body = False
        self._arrived()
        shortcut(body, self._send)

    def _send(self, reply: Reply) -> None:
        self._fast.response_complete = True
        if self.transport.is_closing():
            return
        head, body = STATUS_LINE[reply.status], reply.body
        for header in self.server_state.default_headers + reply.headers:
            head += b"%b: %b\r\n" % header
        if not self._fast.keep_alive:
            head += b"connection: close\r\n"
        self.transport.write(b"%bcontent-length: %d\r\n\r\n%b" % (head, len(body), body))
        if not self._fast.keep_alive:
            self.transport.close()
        elif self.pipeline:
            self.on_response_complete()
