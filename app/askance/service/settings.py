"""What an operator chooses."""

import ipaddress
import os
import re
import socket
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from askance.engine.live.places import Places
from askance.errors import AskanceError, require


def keys_in(variable: str) -> tuple[bytes, ...]:
    keys = re.split(b"[,\n]", os.environb.get(variable.encode(), b""))
    return tuple(filter(None, map(bytes.strip, keys)))


@dataclass(frozen=True, kw_only=True)
class Settings:
    model: Path
    host: str = "127.0.0.1"
    port: int = 8000
    workers: int = 1
    flag_rate: float | None = None
    places: Places = field(default_factory=Places)
    keep: float = 180 * 86400
    policy: Path | None = None
    shadow: Path | None = None
    name: str | None = None
    no_auth: bool = False
    ssl_certfile: Path | None = None
    ssl_keyfile: Path | None = None
    api_keys: tuple[bytes, ...] = field(
        default_factory=partial(keys_in, "ASKANCE_API_KEYS"), repr=False
    )
    admin_keys: tuple[bytes, ...] = field(
        default_factory=partial(keys_in, "ASKANCE_ADMIN_KEYS"), repr=False
    )

    def __post_init__(self) -> None:
        require(self.keep > 0, "--keep must be longer than that")
        require(
            not set(self.api_keys) & set(self.admin_keys),
            "a key is in both ASKANCE_API_KEYS and ASKANCE_ADMIN_KEYS; give each its own",
        )

    def listen(self) -> socket.socket:
        try:
            found = socket.getaddrinfo(self.host, self.port, type=socket.SOCK_STREAM)
            family, *_, address = found[0]
            if not (self.api_keys or self.no_auth or ipaddress.ip_address(address[0]).is_loopback):
                raise AskanceError(
                    f"{self.host} can be reached from other machines: set ASKANCE_API_KEYS "
                    "(comma-separated), or pass --no-auth if something else guards it"
                )
            return socket.create_server(address, family=family, backlog=4096)
        except OSError as error:
            reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
            raise AskanceError(
                f"cannot listen on {self.host}:{self.port}: {reason}; check --host and --port"
            ) from None
