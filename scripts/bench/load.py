"""Load for a server on loopback: as fast as it will go (wrk), or at a fixed rate."""

import json
import select
import socket
import subprocess
import time
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from servers import HOST, Process
from workloads import SECONDS_APART, TRAINING_END, TRAINING_ROWS

KEY, _TIME = "benchmark-key", "%Y-%m-%dT%H:%M:%SZ"

# The same as `Traffic.bodies`, which is too slow to feed wrk.
_SCRIPT = f"""
local templates, rows, head = {{}}
function setup(own) thread = own end
function init(args)
  for line in io.lines(args[1]) do templates[#templates + 1] = line end
  sent, rows, head = tonumber(args[2]), tonumber(args[3]), args[4]
end
local function row()
  sent = sent + 1
  local time = os.date("!{_TIME}", math.floor({TRAINING_END} + sent * {SECONDS_APART}))
  return templates[sent % #templates + 1]:format({TRAINING_ROWS} + sent, time)
end
function request()
  local body = row()
  if rows > 1 then
    local all = {{body}}
    for at = 2, rows do all[at] = row() end
    body = "[" .. table.concat(all, ",") .. "]"
  end
  return head .. #body .. "\\r\\n\\r\\n" .. body
end
function done(summary, latency)
  local e = summary.errors
  print(summary.requests, summary.duration / 1e6, latency:percentile(50) / 1e6,
        latency:percentile(99) / 1e6, e.connect + e.read + e.write + e.status + e.timeout,
        thread:get("sent"))
end
"""


@dataclass
class Traffic:
    """One server's payments, which take turns. Each gets a new id in place of %d, and in place of
    %s a time that moves on at the pace of training, so history is as full as it was there."""

    templates: Sequence[str]
    sent: int = 0

    def bodies(self, count: int) -> Iterator[str]:
        for _ in range(count):
            self.sent += 1
            when = time.strftime(_TIME, time.gmtime(TRAINING_END + self.sent * SECONDS_APART))
            template = self.templates[self.sent % len(self.templates)]
            yield template % (TRAINING_ROWS + self.sent, when) if "%" in template else template


def templates(rows: pl.DataFrame, *, tensors: bool = False) -> list[str]:
    """JSON objects, or requests of the Open Inference Protocol."""
    if stateful := "id" in rows.columns:
        rows = rows.with_columns(id=pl.lit("%d"), time=pl.lit("%s"))
    if not tensors:
        return rows.write_ndjson().splitlines()
    if not stateful:
        tensor = {"name": "input", "datatype": "FP64", "shape": [1, rows.width]}
        return [json.dumps({"inputs": [tensor | {"data": row}]}) for row in rows.rows()]
    rows = rows.with_columns(pl.exclude("amount").cast(pl.String))
    heads = [
        {"name": name, "datatype": "FP64" if name == "amount" else "BYTES", "shape": [1]}
        for name in rows.columns
    ]
    return [
        json.dumps({"inputs": [h | {"data": [v]} for h, v in zip(heads, row, strict=True)]})
        for row in rows.rows()
    ]


class Result(NamedTuple):
    rows: float
    seconds: float
    median: float
    p99: float

    @property
    def rate(self) -> float:
        return self.rows / self.seconds


def _head(path: str) -> str:
    head = f"POST {path} HTTP/1.1\r\nHost: {HOST}\r\nAuthorization: Bearer {KEY}\r\n"
    return head + "Content-Type: application/json\r\nContent-Length: "


def flat_out(
    server: Process, path: str, traffic: Traffic, connections: int, seconds: int, rows: int = 1
) -> Result:
    script, lines = Path(server.folder, "load.lua"), Path(server.folder, "bodies.txt")
    script.write_text(_SCRIPT)
    lines.write_text("\n".join(traffic.templates))
    options = ["-t1", f"-c{connections}", f"-d{seconds}", "--timeout", "30", "-s", script]
    arguments = [lines, traffic.sent, rows, _head(path)]
    command = ["wrk", *options, f"http://{HOST}:{server.port}", "--", *arguments]
    output = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=True)
    requests, *figures, errors, sent = map(float, output.stdout.splitlines()[-1].split())
    if errors:
        raise RuntimeError(f"{errors:.0f} requests failed")
    traffic.sent = int(sent)
    return Result(requests * rows, *figures)


def at_fixed_rate(server: Process, path: str, traffic: Traffic, rate: int, seconds: int) -> Result:
    """Latency runs from when each request was due, so a stall counts against all it delays."""
    head, texts = _head(path), traffic.bodies(rate * seconds)
    requests = [f"{head}{len(text)}\r\n\r\n{text}".encode() for text in texts]
    idle = deque(socket.create_connection((HOST, server.port)) for _ in range(64))
    sockets, poller = {link.fileno(): link for link in idle}, select.epoll()
    for number in sockets:
        poller.register(number, select.EPOLLIN)
    time.sleep(0.2)
    waiting: dict[int, tuple[float, bytes]] = {}
    latencies, sent, start = [], 0, time.perf_counter()
    while len(latencies) < len(requests) and time.perf_counter() < start + 5 * seconds:
        if idle and sent < len(requests) and time.perf_counter() >= (due := start + sent / rate):
            link = idle.popleft()
            link.sendall(requests[sent])
            waiting[link.fileno()], sent = (due, b""), sent + 1
        for number, _ in poller.poll(0):
            due, received = waiting[number]
            received += sockets[number].recv(65536)
            if not received.startswith(b"HTTP/1.1 200"):
                raise RuntimeError(f"a request failed: {received[:20]!r}")
            waiting[number] = due, received
            if received.endswith(b"}"):
                latencies.append(time.perf_counter() - due)
                idle.append(sockets[number])
    elapsed = time.perf_counter() - start
    for resource in (*sockets.values(), poller):
        resource.close()
    return Result(len(latencies), elapsed, *np.quantile(latencies, [0.5, 0.99]))
