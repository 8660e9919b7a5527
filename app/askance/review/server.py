"""Starting the console."""

import signal
import socket
import time
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import uvicorn

from askance.engine.live.administration import open_journal
from askance.engine.live.places import Places
from askance.errors import AskanceError, require
from askance.journal.database import JournalUnavailableError
from askance.model.pipeline import Pipeline
from askance.review.app import application
from askance.review.visit import Console
from askance.service.settings import keys_in, listen, url_of
from askance.service.telemetry import logs
from askance.service.telemetry.logs import log


@dataclass(frozen=True, kw_only=True)
class ConsoleSettings:
    host: str = "127.0.0.1"
    port: int = 8001
    places: Places = field(default_factory=Places)
    ssl_certfile: Path | None = None
    ssl_keyfile: Path | None = None
    admin_keys: tuple[bytes, ...] = field(
        default_factory=partial(keys_in, "ASKANCE_ADMIN_KEYS"), repr=False
    )

    def listen(self) -> socket.socket:
        advice = "set ASKANCE_ADMIN_KEYS (comma-separated), which reviewers then sign in with"
        require(
            self.admin_keys or not keys_in("ASKANCE_API_KEYS"),
            f"scoring needs a key here, so the console does too: {advice}",
        )
        return listen(self.host, self.port, None if self.admin_keys else advice)


def serve_console(model: Pipeline, settings: ConsoleSettings, listener: socket.socket) -> None:
    """Until SIGTERM or SIGINT."""
    logs.configure()
    journal = open_journal(model, settings.places, existing=bool(settings.places.journal))
    if not journal.exists():  # `serve` makes it, perhaps after a minute of compiling
        log.info("Waiting for serve to start", extra={"journal": journal.where})
        while not journal.exists():
            time.sleep(0.2)
    console = Console(model, journal, settings.admin_keys)
    config = uvicorn.Config(
        application(console),
        log_config=None,
        access_log=False,
        server_header=False,
        ws="none",
        timeout_keep_alive=75,
        timeout_graceful_shutdown=5,
        ssl_certfile=settings.ssl_certfile,
        ssl_keyfile=settings.ssl_keyfile,
    )
    try:
        config.load()
    except OSError as error:
        raise AskanceError(f"cannot use --ssl-certfile and --ssl-keyfile: {error}") from None
    try:
        with journal.reading() as connection:
            console.frauds.counts(connection, [])  # or the first case would wait for all of them
    except JournalUnavailableError as error:
        if error.lasting:
            raise
        log.warning(str(error))
    url = url_of(listener, tls=bool(settings.ssl_certfile))
    log.info("Reviewing", extra={"url": url, "journal": journal.where})
    with suppress(KeyboardInterrupt):  # once it has stopped, uvicorn raises the signal again
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        uvicorn.Server(config).run([listener])
