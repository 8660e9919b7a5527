"""`askance train`."""

import shlex
from pathlib import Path
from typing import Any

from askance.atomic import replacing
from askance.cli.inspection import show
from askance.cli.terminal import progress, require_separate, say
from askance.errors import AskanceError, require
from askance.features.secret import VARIABLE, secret_source
from askance.model.file import is_model_file
from askance.training.config import inferred_toml
from askance.training.train import train


def run(
    out: Path, data: list[Path] | None = None, write_config: Path | None = None, **options: Any
) -> None:
    inputs = [*(data or ()), *filter(None, map(options.get, ("labels", "config")))]
    require_separate(out, inputs)
    require(
        not write_config or (write_config.suffix == ".toml" and write_config != out),
        "--write-config takes a file of its own, named FILE.toml",
    )
    if "settings" in options:
        options["settings"] = _parse_settings(options["settings"])
    require(
        not out.is_file()
        or not out.stat().st_size
        or out.suffix == ".askance"
        or is_model_file(out),
        f"--out {out} exists and is not a model, so it was left alone",
    )
    with progress() as report:
        model = train(data or None, progress=report, **options)
    model.save(out)
    show(model)
    if write_config:
        try:
            with replacing(write_config) as scratch:
                scratch.write_text(inferred_toml(model), "utf-8")
        except OSError as error:
            raise AskanceError(f"cannot write {write_config}: {error.strerror}") from None
        say(f"\nWrote {write_config}, to edit and give as --config.")
    say(f"\nWrote {out}. Serve it with: askance serve {shlex.quote(str(out))}", style="bold")
    if model.schema.key_id:
        say(
            f"Keys and categories are hashed with the secret in {secret_source()}, which is not in "
            f"the model. Back it up, and deploy it with the model as {VARIABLE}."
        )


def _parse_settings(given: list[str]) -> dict[str, dict[str, str]]:
    settings: dict[str, dict[str, str]] = {}
    for item in given:
        name, equals, value = item.partition("=")
        detector, dot, key = name.partition(".")
        require(equals and dot, f"--set takes DETECTOR.SETTING=VALUE, such as lof.k=30, not {item}")
        settings.setdefault(detector, {})[key] = value
    return settings
