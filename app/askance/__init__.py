"""Askance: real-time fraud scoring for payments."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from askance.errors import AskanceError

if TYPE_CHECKING:
    from askance import detectors
    from askance.client import Client, ServiceError
    from askance.engine.model import Model, load
    from askance.evaluation.evaluate import evaluate
    from askance.tables.options import ReadOptions
    from askance.training.train import train

__all__ = [
    "AskanceError",
    "Client",
    "Model",
    "ReadOptions",
    "ServiceError",
    "detectors",
    "evaluate",
    "load",
    "train",
]

# Loaded on first use, so that `--help` and the client need neither numba nor Polars.
_HOMES = {
    "Client": "client",
    "Model": "engine.model",
    "ReadOptions": "tables.options",
    "ServiceError": "client",
    "evaluate": "evaluation.evaluate",
    "load": "engine.model",
    "train": "training.train",
}


def __dir__() -> list[str]:
    return __all__


def __getattr__(name: str) -> Any:
    if name == "detectors":
        return import_module("askance.detectors")
    if name not in _HOMES:
        raise AttributeError(f"module 'askance' has no attribute '{name}'")
    return getattr(import_module(f"askance.{_HOMES[name]}"), name)
