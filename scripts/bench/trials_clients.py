"""Clients that send each payment again until it is answered, and remember what they were told."""

import asyncio
import gc
import time
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, closing
from typing import Any

import orjson

from servers import HOST, Server

Payment = dict[str, Any]


def head(path: str, framing: str) -> bytes:
    return f"POST {path} HTTP/1.1\r\nHost: {HOST}\r\n{framing}\r\n\r\n".encode()


class Wire:
    """One keep-alive connection. httpx is too slow for a million requests."""

    def __init__(self, server: Server) -> None:
        self._port = server.port
        self._streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None

    async def send(self, data: bytes) -> None:
        self._streams = self._streams or await asyncio.open_connection(HOST, self._port)
        self._streams[1].write(data)
        await self._streams[1].drain()

    async def response(self) -> tuple[int, bytes]:
        """The status is 0 if the connection ends instead."""
        assert self._streams
        reader = self._streams[0]
        try:
            lines = await reader.readuntil(b"\r\n\r\n")
            length = lines.partition(b"content-length: ")[2].partition(b"\r")[0]
            return int(lines[9:12]), await reader.readexactly(int(length))
        except (OSError, EOFError):
            self.close()
            return 0, b""

    async def post(self, body: bytes, path: str = "/v1/score", key: str = "") -> tuple[int, bytes]:
        header = f"Idempotency-Key: {key}\r\n" if key else ""
        try:
            await self.send(head(path, f"{header}Content-Length: {len(body)}") + body)
        except (OSError, RuntimeError):  # uvloop raises the latter for a closed transport
            self.close()
            return 0, b""
        return await self.response()

    def close(self) -> None:
        if self._streams:
            self._streams[1].transport.abort()
            self._streams = None


class Load:
    """`pause` is each client's, between payments."""

    def __init__(self, payments: Iterator[Payment], pause: float = 0, *, keep: bool = True) -> None:
        self.received: list[tuple[Payment, bytes]] = []
        self.answered = self.failed = self.degraded = 0
        self.slowest = 0.0  # of those answered at the first attempt
        self._payments, self._pause, self._keep, self._stopping = payments, pause, keep, False

    @asynccontextmanager
    async def on(self, servers: Sequence[Server], connections: int) -> AsyncIterator[None]:
        self._stopping = False
        gc.freeze()  # or this process's own collections would pass for slow answers
        async with asyncio.TaskGroup() as group:
            for server in servers * connections:
                group.create_task(self._client(server))
            yield
            self._stopping = True

    async def more(self, answers: float) -> None:
        wanted = self.answered + answers
        while self.answered < wanted:
            await asyncio.sleep(0.01)

    async def _client(self, server: Server) -> None:
        with closing(Wire(server)) as wire:
            while not self._stopping:
                payment, started = next(self._payments), time.perf_counter()
                while (reply := await wire.post(orjson.dumps(payment)))[0] != 200:
                    self.failed, started = self.failed + 1, float("inf")
                    await asyncio.sleep(0.05)
                self.slowest = max(self.slowest, time.perf_counter() - started)
                self.answered += 1
                self.degraded += b'"degraded":true' in reply[1]
                self.received += [(payment, reply[1])] * self._keep
                if self._pause:
                    await asyncio.sleep(self._pause)
