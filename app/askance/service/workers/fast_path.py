"""A short cut past ASGI for the usual request: one small POST to /v1/score.

uvicorn's request cycle costs as much as scoring does. Anything less plain (chunked, pipelined,
large, or closing the connection) takes the ordinary way, through the same checks.
"""

import asyncio

from uvicorn.protocols.http.httptools_impl import STATUS_LINE

from askance.service.limits import SMALL_BYTES
from askance.service.routes.asgi_app import SINGLE, AsgiApp
from askance.service.routes.calls import Reply
from askance.service.workers.connection import Connection

_PATH = SINGLE.encode()


class _Cycle:
    """What uvicorn reads and sets on the request in hand, so that it still queues pipelined
    requests behind this one and drains it on shutdown."""

    response_started = response_complete = disconnected = False
    keep_alive = more_body = True
    message_event = asyncio.Event()  # set when a client goes; nothing here waits on it


class FastConnection(Connection):
    app: AsgiApp
    _body: bytes | None = None  # of a fast request, while it arrives

    def _start(self) -> None:
        parser = self.parser
        path, _, self._query = self.url.partition(b"?")
        if (
            path == _PATH
            and 0 < int(self._fields.get(b"content-length", 0)) <= SMALL_BYTES
            and (self.cycle is None or self.cycle.response_complete)
            and parser.get_method() == b"POST"
            and parser.get_http_version() == "1.1"
            and parser.should_keep_alive()
            and not (self.expect_100_continue or parser.should_upgrade())
            and not (self.flow.write_paused or self.server_state.lame_duck)
        ):
            self.cycle = self._fast = _Cycle()  # type: ignore[assignment]
            self._body = b""
        else:
            super()._start()

    def on_body(self, body: bytes) -> None:
        if self._body is None:
            super().on_body(body)
        else:
            self._body += body
            self._head_bytes = 0

    def on_message_complete(self) -> None:
        if self._body is None:
            super().on_message_complete()
        else:
            body, self._body = self._body, None
            self._fast.more_body = False
            self._arrived()
            self.app.answer_single(self._fields, self._query, body, self._send)

    def _send(self, reply: Reply) -> None:
        status, headers, body = reply
        self._fast.response_complete = True
        if self.transport.is_closing():
            return
        head = STATUS_LINE[status]
        for header in self.server_state.default_headers + headers:
            head += b"%b: %b\r\n" % header
        if not self._fast.keep_alive:
            head += b"connection: close\r\n"
        self.transport.write(b"%bcontent-length: %d\r\n\r\n%b" % (head, len(body), body))
        if not self._fast.keep_alive:
            self.transport.close()
        elif self.pipeline:
            self.on_response_complete()
