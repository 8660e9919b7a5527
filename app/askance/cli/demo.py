"""`askance demo`: the service, with the console and simulated traffic in processes of their own."""

import json
import multiprocessing
import os
import secrets
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl

from askance.cli.demo_traffic import POLICY, Payment, Traffic
from askance.cli.inspection import show
from askance.cli.terminal import progress, say
from askance.client import Client, ServiceError
from askance.engine.live.administration import Administration, open_journal
from askance.engine.live.places import Places
from askance.engine.model import Model
from askance.errors import AskanceError
from askance.features.secret import VARIABLE
from askance.history.record import DAY
from askance.journal import blocks
from askance.review.server import ConsoleSettings, serve_console
from askance.service.routes.access import names_loopback
from askance.service.settings import Settings, url_of
from askance.service.workers.supervisor import serve
from askance.training.simulation import simulate_payments, things_to_try
from askance.training.train import train

_TRAINING_DAYS, _SERVED_DAYS = 60, 14
_ENTITIES = ["card", "merchant"]
_FORKING = multiprocessing.get_context("fork")


def run(state: str | None, journal: str | None, console_port: int | None, **serving: Any) -> None:
    lasting = state or (journal and journal.lower() != "off")
    if not lasting and not os.environ.get(VARIABLE):
        os.environ[VARIABLE] = secrets.token_hex(32)  # nothing outlives this run
    with TemporaryDirectory(prefix="askance-demo-") as folder, ExitStack() as stack:
        path, policy = Path(folder, "demo.askance"), Path(folder, "policy.toml")
        places = Places(state or str(Path(folder, "state")), journal)
        settings = Settings(model=path, places=places, policy=policy, **serving)
        console = ConsoleSettings(host=settings.host, places=places)
        # A port in use should not wait for training to be noticed.
        with settings.listen() as own:
            if not console.admin_keys and (settings.api_keys or not names_loopback(_host(own))):
                console = replace(console, admin_keys=(secrets.token_urlsafe(16).encode(),))
            listener = stack.enter_context(_console_listener(console, console_port))
        model, traffic, examples = _simulate_and_train()
        model.save(path)
        policy.write_text(POLICY)
        show(model)

        news = "The review console needs a journal; name one with --journal."
        incoming, outgoing = _FORKING.Pipe(duplex=False)
        if places.journal_for(model.schema):
            with closing(open_journal(model, places)) as opened:
                fresh = not blocks.end_position(opened)
            news = f"Review the flags at {_local(url_of(listener))}"
            if console.admin_keys != settings.admin_keys:
                news += f" and sign in with the key {console.admin_keys[0].decode()}"
            stack.enter_context(_beside(lambda: serve_console(model, console, listener)))
            listener.close()
            stack.enter_context(
                _beside(lambda: _send(traffic, model, settings, incoming.recv(), fresh))
            )
        listener.close()

        def invite(url: str) -> None:
            outgoing.send(_local(url))
            key = ' -H "Authorization: Bearer $KEY"' if settings.api_keys else ""
            curl = f"curl -s {_local(url)}/v1/score{key} -d"
            for heading, run in examples.items():
                say(f"\n{heading}:", style="bold")
                say(_command(curl, run))
            say(f"\n{news}", style="bold")
            say(f"The API is described at {url}/docs. Ctrl-C stops the demo.")

        serve(settings, invite)


def _command(curl: str, run: list[Payment]) -> str:
    if len(run) == 1:
        return f"{curl} '{json.dumps(run[0])}'"
    cards, body = " ".join(one["card"] for one in run), json.dumps(run[0] | {"card": "'$card'"})
    return f"for card in {cards}; do {curl} '{body}'; echo; done"


def _console_listener(console: ConsoleSettings, port: int | None) -> socket.socket:
    if port is None:
        with suppress(AskanceError):
            return console.listen()
    try:
        return replace(console, port=port or 0).listen()
    except AskanceError as error:
        raise AskanceError(str(error).replace("--port", "--console-port")) from None


def _simulate_and_train() -> tuple[Model, Traffic, dict[str, list[Payment]]]:
    def before(moment: float) -> pl.Expr:
        return pl.col("time") < datetime.fromtimestamp(moment, UTC).replace(tzinfo=None)

    def lengthened(name: str, prefix: str) -> pl.Expr:
        """So that, masked, they are still told apart."""
        number = pl.col(name).str.strip_prefix(prefix).cast(int) * 7919 + 1_000_003
        return pl.format(f"{prefix}{{}}", number).alias(name)

    now, days = time.time(), _TRAINING_DAYS + _SERVED_DAYS
    today = now // DAY * DAY
    payments = simulate_payments(days=days + 1, start=today - days * DAY)
    payments = payments.with_columns(lengthened("card", "card-"), lengthened("merchant", "shop-"))
    trained_on = before(today - _SERVED_DAYS * DAY)
    past = payments.filter(trained_on).drop("fraud")
    say(f"Training on {len(past):,} simulated payments. None of them is real.")
    say("The first run compiles its kernels, which takes about a minute.")
    with progress() as report:
        roles: dict[str, Any] = {"id": "id", "time": "time", "amount": "amount"}
        model = train(past, entity=_ENTITIES, progress=report, **roles)
    examples = things_to_try(payments.filter(before(today)), model)
    recent = payments.filter(~trained_on, before(now))
    spared = {one[name] for run in examples.values() for one in run for name in _ENTITIES}
    return model, Traffic(recent, spared), examples


def _send(traffic: Traffic, model: Model, settings: Settings, url: str, fresh: bool) -> None:
    key = settings.api_keys[0].decode() if settings.api_keys else None
    client = Client(url, api_key=key, timeout=60, trust_env=False)
    if fresh:
        due = traffic.catch_up(client)
        live = Administration(model, open_journal(model, settings.places))
        live.label([live.read_label({"id": id_, "label": was}) for id_, was in due], "simulation")
    traffic.trickle(client)


@contextmanager
def _beside(work: Callable[[], None]) -> Iterator[None]:
    """Do `work` in a process that ends with this block, or with this process."""

    def follow_parent() -> None:
        parent = multiprocessing.parent_process()
        assert parent
        parent.join()
        os.kill(os.getpid(), signal.SIGKILL)

    def start() -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        threading.Thread(target=follow_parent, daemon=True).start()
        try:
            work()
        except (AskanceError, ServiceError) as error:
            sys.exit(f"Error: {error}")

    process = _FORKING.Process(target=start)
    process.start()
    try:
        yield
    finally:
        process.terminate()
        process.join()


def _host(listener: socket.socket) -> str:
    return url_of(listener).removeprefix("http://")


def _local(url: str) -> str:
    return url.replace("0.0.0.0", "127.0.0.1")
