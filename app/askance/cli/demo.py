"""`askance demo`."""

import json
import os
import secrets
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from askance.cli.inspection import show
from askance.cli.terminal import progress, say
from askance.engine.live.places import Places
from askance.features.secret import VARIABLE
from askance.history.record import DAY
from askance.service.settings import Settings
from askance.service.workers.supervisor import serve
from askance.training.simulation import simulate_payments, things_to_try
from askance.training.train import train

_DAYS = 60


def run(state: str | None, **serving: Any) -> None:
    if state is None and not os.environ.get(VARIABLE):
        os.environ[VARIABLE] = secrets.token_hex(32)  # nothing outlives this run
    with TemporaryDirectory(prefix="askance-demo-") as folder:
        path = Path(folder, "demo.askance")
        settings = Settings(
            model=path, places=Places(state or str(Path(folder, "state"))), **serving
        )
        settings.listen().close()  # a port in use should not wait for training to be noticed
        payments = simulate_payments(days=_DAYS, start=(time.time() // DAY - _DAYS) * DAY)
        say(f"Training on {len(payments):,} simulated payments. None of them is real.")
        say("The first run compiles its kernels, which takes about a minute.")
        with progress() as report:
            model = train(
                payments.drop("fraud"),
                id="id",
                time="time",
                amount="amount",
                entity=["card", "merchant"],
                progress=report,
            )
        model.save(path)
        show(model)
        runs = things_to_try(payments, model)

        def invite(url: str) -> None:
            key = ' -H "Authorization: Bearer $KEY"' if settings.api_keys else ""
            curl = f"curl -s {url.replace('0.0.0.0', '127.0.0.1')}/v1/score{key} -d"
            for heading, run in runs.items():
                say(f"\n{heading}:", style="bold")
                say(_command(curl, run))
            say(f"\nThe API is described at {url}/docs. Ctrl-C stops the demo.")

        serve(settings, invite)


def _command(curl: str, run: list[dict[str, Any]]) -> str:
    if len(run) == 1:
        return f"{curl} '{json.dumps(run[0])}'"
    cards, body = " ".join(one["card"] for one in run), json.dumps(run[0] | {"card": "'$card'"})
    return f"for card in {cards}; do {curl} '{body}'; echo; done"
