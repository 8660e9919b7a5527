"""From a table of past transactions to a model."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from askance.engine.model import Model
from askance.engine.row_labels import LabelEntries
from askance.engine.table_replay import LabelledReplay, in_time_order
from askance.errors import require
from askance.features.batch import Batch, events_of, payment_keys
from askance.features.catalogue import history_features, own_features
from askance.features.habits import HabitFeatures
from askance.features.population import Population
from askance.history.record import DAY, FACTS
from askance.history.seed import IDLE_DAYS, Replay, Seed, is_idle
from askance.kernels.arrays import Array, Bools, Floats, Ints
from askance.model.drift import WINDOW, DriftReference
from askance.model.pipeline import ColumnRole, History, Provenance, folding
from askance.model.scorer import Scorer
from askance.tables.table import Source, open_table
from askance.training.config import as_toml, options_from
from askance.training.episodes import repeats_in_episodes
from askance.training.examples import choose_examples
from askance.training.fitting import ENOUGH_TO_SPLIT, FITTING_ROWS, Sample, fit_scorer
from askance.training.learning import Learning, Rows
from askance.training.options import TrainOptions
from askance.training.reading import TrainingData, read_training_data
from askance.training.recipes import Recipe, recipes
from askance.training.roles.assign import assign_roles
from askance.training.sketch import sketch_of
from askance.training.statistics import fit_habits, fit_population

# A stage's name, and how much of it is done.
Progress = Callable[[str, float], None]

_FEWEST_ROWS = 20
_HELD_OUT_ROWS = 48_000
_DRIFT_WINDOWS = 40
_REPLAYED_AT_ONCE = 100_000


def train(
    data: Source | None = None, *, progress: Progress = lambda *_: None, **options: Any
) -> Model:
    """Fit a model to a path or paths, a Polars or pandas frame, or a 2-D array; or to the
    payments in a `journal`, with or without those.

    The keywords are those of `TrainOptions`, and mirror the options of `askance train`. They
    overrule those in a TOML file given as `config`.
    """
    chosen = options_from(options.pop("config", None), options)
    members = recipes(chosen)
    progress("Reading", 0)
    require(data is not None or chosen.journal, "give files to train on, or --journal")
    table = None if data is None else open_table(data, chosen.read)
    require(table is None or table.rows, "the data has a header but no rows")
    if table and not chosen.journal:
        roles = assign_roles(table, chosen)
        read = read_training_data(table, roles, chosen, partial(progress, "Reading"))
        told = tuple(roles.told[column] for column in table.columns)
    else:
        from askance.training.from_journal import read_journal

        read, told = read_journal(table, chosen, partial(progress, "Reading"))
    # One thread: these matrices are small, and sums must not depend on the number of cores.
    with threadpool_limits(1, "blas"):
        return _fit(read, told, members, chosen, progress)


def _fit(
    read: TrainingData,
    roles: tuple[ColumnRole, ...],
    members: list[Recipe],
    options: TrainOptions,
    progress: Progress,
) -> Model:
    schema, frauds = read.schema, read.labels.values == 1
    normal = ~frauds & ~read.declined
    normal[normal] = ~repeats_in_episodes(
        schema, _only(read.batch, normal), options.flag_rate, read.notes
    )
    population = fit_population(schema, _only(read.batch, normal))
    positions, examples = _sample(read, normal, options), choose_examples(read, options.seed)
    batch, facts, examples_facts = read.batch.take(positions), None, None
    own = np.empty((len(positions), len(own_features(schema))))
    missing = population.fill(batch, batch.times, own, seen=True)
    if schema.entities:
        wanted, places = np.unique(np.append(positions, examples.positions), return_inverse=True)
        seen, seed = _replay(read, wanted, progress)
        facts, examples_facts = seen[places[: len(positions)]], seen[places[len(positions) :]]
        del seen

    progress("Fitting", 0)
    fitted, history = [fit_scorer(schema, Sample(own, missing), members, options)], None
    if facts is not None:
        progress("Fitting", 0.5)
        habits = fit_habits(population, batch, facts)
        features = np.hstack([own, np.empty((len(own), len(history_features(schema))))])
        HabitFeatures(population, habits).fill(batch, batch.times, facts, features)
        fitted.append(fit_scorer(schema, Sample(features, missing), members, options))
        known = read.batch.take(frauds)
        marked = payment_keys(events_of(schema, known, known.times), len(schema.entities))
        history = History(habits, fitted[1].scorer, seed, np.sort(marked))
    plain = fitted[0].scorer
    drift = _drift(read, population, plain, own, missing)
    progress("Fitting", 1)
    provenance = Provenance(
        roles,
        tuple(read.notes),
        int(frauds.sum()),
        *_period(read.batch.times),
        sketch_of(read.batch),
        as_toml(options),
    )
    model = Model(
        population, plain, history, drift, provenance, options.flag_rate, read.labels.delay
    )
    if frauds.any() or options.label or options.labels is not None or options.journal:
        progress("Learning from labels", 0)
        learning = Learning(read, normal, Rows(positions, facts), examples, examples_facts, options)
        model, outcome = learning.apply(model, fitted)
        model = replace(model, provenance=replace(provenance, notes=(*read.notes, outcome)))
        progress("Learning from labels", 1)
    return model


def _only(batch: Batch, rows: Bools) -> Batch:
    return batch if rows.all() else batch.take(rows)


def _sample(data: TrainingData, normal: Bools, options: TrainOptions) -> Ints:
    """Shuffled positions of the rows to fit and calibrate on."""
    rng = np.random.default_rng(options.seed)
    ordinary = np.flatnonzero(normal)
    frauds = len(data.batch.times) - len(ordinary)
    needed = max(math.ceil(1 / options.flag_rate), _FEWEST_ROWS)
    advice = f"give at least {needed:,}"
    if len(ordinary) >= _FEWEST_ROWS:
        advice += f", or raise --flag-rate to {math.ceil(100 / len(ordinary)) / 100:g}"
    require(
        len(ordinary) >= needed,
        f"{len(ordinary):,} {'ordinary ' * bool(frauds)}rows are too few for a flag rate of "
        f"{options.flag_rate:g}; {advice}",
    )
    if data.schema.entities:
        # Early rows saw a history that had barely begun, which later traffic never will.
        spare = min(len(ordinary) // 2, len(ordinary) - max(ENOUGH_TO_SPLIT, 10 * needed))
        if spare > 0:
            ordinary = ordinary[np.argsort(data.batch.times[ordinary], kind="stable")[spare:]]
    wanted = FITTING_ROWS + max(_HELD_OUT_ROWS, 20 * needed)
    return rng.choice(ordinary, min(len(ordinary), wanted), replace=False)


def _replay(data: TrainingData, wanted: Ints, progress: Progress) -> tuple[Array, Seed]:
    """What the wanted rows saw of history, and history as it stands at the end."""
    entities, times = len(data.schema.entities), data.batch.times
    records = Replay(entities)
    replay = LabelledReplay(data.schema, records, _arrivals(data))
    place = np.full(len(times), -1, np.int32)
    place[wanted] = np.arange(len(wanted))
    facts, done = np.zeros((len(wanted), entities), FACTS), 0
    for positions in in_time_order(times, _REPLAYED_AT_ONCE):
        kept = place[positions] >= 0
        seen = replay.observe(data.batch.take(positions), times[positions], positions, kept)
        facts[place[positions][kept]] = seen
        done += len(positions)
        progress("Replaying history", done / len(times))
    replay.finish()
    first, last = _period(times)
    active = records.records
    if first is not None and last is not None and first < last - IDLE_DAYS * DAY:
        active = {key: kept for key, kept in active.items() if not is_idle(kept, last)}
    return facts, Seed.of(active)


def _arrivals(data: TrainingData) -> LabelEntries:
    """A fraud that was known at no stated time is known once training has ended."""
    labels = data.labels
    rows = np.flatnonzero((labels.values == 1) & np.isnan(labels.known_at))
    end = np.fmax(data.batch.times[rows], _period(data.batch.times)[1] or 0)
    joined = LabelEntries.join(labels.timed, LabelEntries(rows, labels.values[rows], end))
    return joined.take(np.argsort(joined.rows, kind="stable"))


def _period(times: Floats) -> tuple[float | None, float | None]:
    """The first and last time, leaving out strays from a wrong clock."""
    times = times[~np.isnan(times)]
    if not len(times):
        return None, None
    low, high = np.quantile(times, [0.01, 0.99], method="nearest")
    slack = max((high - low) / 4, 7 * DAY)
    times = times[(times >= low - slack) & (times <= high + slack)]
    return float(times.min()), float(times.max())


def _drift(
    data: TrainingData, population: Population, plain: Scorer, own: Floats, missing: Array
) -> DriftReference:
    def with_p_values(features: Floats, gaps: Array) -> Floats:
        found = plain.examine(features, explain=False)
        p_values = plain.calibration.apply(found.blended, found.parts, gaps, *folding(data.schema))[
            1
        ]
        return np.column_stack([features, p_values])

    def window(batch: Batch) -> Floats:
        features = np.empty((WINDOW, own.shape[1]))
        return with_p_values(features, population.fill(batch, batch.times, features, seen=True))

    order = np.argsort(data.batch.times, kind="stable")
    count = min(len(order) // WINDOW, _DRIFT_WINDOWS)
    starts = np.linspace(0, len(order) - WINDOW, count).astype(int)
    windows = [window(data.batch.take(order[start : start + WINDOW])) for start in starts]
    return DriftReference.fit(with_p_values(own[-FITTING_ROWS:], missing[-FITTING_ROWS:]), windows)
