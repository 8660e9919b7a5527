"""Average precision with only the label ignored, beside that with every role named."""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import askance
from harness import one_thread, print_table
from quality import SEEDS, Split, payments


def measured(split: Split, roles: dict[str, Any]) -> tuple[float, str]:
    models = [askance.train(split.past, ignore=split.label, seed=seed, **roles) for seed in SEEDS]
    precision = np.mean([split.precision(model.score(split.future)["score"]) for model in models])
    return float(precision), ", ".join(field.name for field in models[0].schema.entities)


def rows(folder: Path) -> Iterator[list[object]]:
    for split in payments(folder):
        if split.roles:
            named, without = (
                measured(split, roles)[0] for roles in (split.roles, {"history": False})
            )
            yield [split.name, named, without, *measured(split, {})]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds payments/")
    one_thread()
    header = ["Data", "Roles named", "--no-history", "No options", "Entities inferred"]
    print_table(
        "Average precision, mean of three seeds",
        header,
        rows(parser.parse_args().data / "payments"),
    )


if __name__ == "__main__":
    main()
