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
        advice = (
            "set ASKANCE_API_KEYS (comma-separated), or pass --no-auth if something else guards it"
        )
        return listen(self.host, self.port, None if self.api_keys or self.no_auth else advice)


def listen(host: str, port: int, unguarded: str | None) -> socket.socket:
    """Only on loopback if it is `unguarded`, which says what to do about that."""
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        if unguarded and not ipaddress.ip_address(address[0]).is_loopback:
            raise AskanceError(f"{host} can be reached from other machines: {unguarded}")
        return socket.create_server(address, family=family, backlog=4096)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise AskanceError(
            f"cannot listen on {host}:{port}: {reason}; check --host and --port"
        ) from None


def url_of(listener: socket.socket, *, tls: bool = False) -> str:
    host, port = listener.getsockname()[:2]
    return f"{'https' if tls else 'http'}://{f'[{host}]' if ':' in host else host}:{port}"
