"""uvicorn's HTTP connection, with the limits that it lacks: it neither bounds a request's headers
or a pipeline's length, nor runs any timer before a request is complete."""

import asyncio
from collections.abc import Iterable
from time import monotonic
from typing import Any

from httptools import HttpParserError, HttpParserUpgrade
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from askance.service.limits import HEADER_BYTES, IDLE_SECONDS, PIPELINED_REQUESTS, STALL_SECONDS


class Connection(HttpToolsProtocol):
    due = 0.0
    _head_bytes = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.due = monotonic() + STALL_SECONDS

    def data_received(self, data: bytes) -> None:
        # Bytes count as head or trailer until the parser reports body or the end of the request.
        self._head_bytes += len(data)
        self._unset_keepalive_if_required()
        while data and len(self.pipeline) <= PIPELINED_REQUESTS:
            try:
                self.parser.feed_data(data)
                break
            except HttpParserUpgrade as upgrade:
                if self.parser.get_method() == b"CONNECT":
                    return self.send_400_response("CONNECT is not supported.")
                data = self._head_without_upgrade() + data[upgrade.args[0] :]
            except HttpParserError:
                return self.send_400_response("The request is not valid HTTP.")
        if len(self.pipeline) > PIPELINED_REQUESTS:
            self.transport.abort()
        elif self._head_bytes > HEADER_BYTES:
            self.send_400_response("The request's headers are too large.")
        return None

    def _should_upgrade(self) -> bool:
        """So that uvicorn starts no request for a head that is about to be parsed again."""
        return True

    def _head_without_upgrade(self) -> bytes:
        """Java's client offers HTTP/2 by default, and the parser then skips the request's body."""
        version = self.parser.get_http_version().encode()
        lines = [b"%b %b HTTP/%b" % (self.parser.get_method(), self.url, version)]
        lines += [b"%b: %b" % header for header in self.headers if header[0] != b"upgrade"]
        return b"\r\n".join(lines) + b"\r\n\r\n"

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self.due = monotonic() + STALL_SECONDS

    def on_headers_complete(self) -> None:
        self._fields = dict(self.headers)
        if b"host" not in self._fields and self.parser.get_http_version() == "1.1":
            raise ValueError  # which the parser reports as invalid HTTP
        self._start()
        # Trailers then go to a list that nobody reads, so that none can pass for a header.
        self.headers = self.headers.copy()

    def _start(self) -> None:
        super().on_headers_complete()

    def eof_received(self) -> bool:  # type: ignore[override]
        """A caller that has sent all that it will send still gets its answers."""
        if self.cycle is None or self.cycle.response_complete or self.cycle.more_body:
            return False
        self.cycle.keep_alive = False
        return self.scheme == "http"  # TLS cannot stay half open

    def on_body(self, body: bytes) -> None:
        super().on_body(body)
        self._head_bytes = 0

    def on_message_complete(self) -> None:
        super().on_message_complete()
        self._arrived()

    def _arrived(self) -> None:
        self.due, self._head_bytes = monotonic() + IDLE_SECONDS + STALL_SECONDS, 0

    def pause_writing(self) -> None:
        super().pause_writing()
        self.due = monotonic() + STALL_SECONDS

    def resume_writing(self) -> None:
        super().resume_writing()
        self.due = monotonic() + IDLE_SECONDS + STALL_SECONDS


def close_stalled(connections: Iterable[Any]) -> None:
    now = monotonic()
    for connection in [connection for connection in connections if connection.due < now]:
        connection.transport.abort()
