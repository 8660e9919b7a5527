"""Rules as a flat program, and the kernel that runs it and the lists over a batch.

Every value is a float, and NaN is unknown. A truth is 1, 0 or unknown, combined as in SQL.
"""

from enum import IntEnum, auto
from typing import NamedTuple

import numpy as np

from askance.features.population import hour_of, weekday_of
from askance.history.record import ABSENT
from askance.kernels.arrays import Array, Bools, Floats, Ints
from askance.kernels.compiled import kernel, step
from askance.kernels.search import count_below
from askance.model.decision import NO_RULE, Outcome
from askance.policy.lists import ALLOWED, BLOCKED, Slots, listed

TRIAL = -1  # in place of an outcome
# In a decision, the lists follow the rules under these names.
LIST_NAMES = ("block list", "allow list")


class Op(IntEnum):
    # These read the payment. `a` is a column, and `b` to `c` a stretch of the program's tokens.
    NUMBER = auto()
    HISTORY = auto()
    TOKEN_IN = auto()
    FIELD_MISSING = auto()
    TIME = auto()
    HOUR = auto()
    WEEKDAY = auto()
    SCORE = auto()
    P_VALUE = auto()
    PROBABILITY = auto()
    FLAGGED = auto()
    DEGRADED = auto()
    # These read register `a`, and can know their result though it is unknown.
    UNKNOWN = auto()
    AND = auto()
    OR = auto()
    # These are unknown if register `a` is. `b` to `c` is a stretch of the program's numbers.
    NUMBER_IN = auto()
    NOT = auto()
    ABS = auto()
    # These are unknown if register `a` or `b` is.
    LESS = auto()
    AT_MOST = auto()
    EQUAL = auto()
    ADD = auto()
    SUBTRACT = auto()
    MULTIPLY = auto()
    DIVIDE = auto()


class Program(NamedTuple):
    instructions: Ints  # (steps, 5): op, a, b, c, and the register for the result
    registers: Floats  # as they start, which is how constants come in
    tokens: Array  # each stretch ascends
    numbers: Floats  # likewise
    rules: Ints  # (rules, 2): the register of its condition, and its outcome

    @property
    def reads_clock(self) -> bool:
        return bool({Op.HOUR, Op.WEEKDAY} & set(self.instructions[:, 0].tolist()))


NO_RULES = Program(
    np.empty((0, 5), np.int64),
    np.empty(0),
    np.empty(0, np.uint64),
    np.empty(0),
    np.empty((0, 2), np.int64),
)


class Payments(NamedTuple):
    """What rules can see."""

    numbers: Floats
    tokens: Array
    missing: Bools
    times: Floats
    local_times: Floats
    history: Floats  # (rows, the named features that are read)
    scores: Floats
    p_values: Floats
    probabilities: Floats
    flagged: Bools
    degraded: bool
    entities: int


@kernel
def run(
    program: Program, payments: Payments, slots: Slots, now: float
) -> tuple[Array, Array, Bools, Bools]:
    """The outcomes, rules, hits and undecided of a `Decision`."""
    rows, count = len(payments.scores), len(program.rules)
    block, allow = count, count + 1
    outcomes, deciders = np.empty(rows, np.uint8), np.empty(rows, np.int16)
    hits, undecided = np.zeros((rows, count + 2), np.bool_), np.zeros((rows, count + 2), np.bool_)
    registers = program.registers.copy()
    for row in range(rows):
        _compute(program, payments, row, registers)
        outcome = Outcome.REVIEW.value if payments.flagged[row] else Outcome.APPROVE.value
        decider = NO_RULE
        for rule in range(count - 1, -1, -1):
            truth = registers[program.rules[rule, 0]]
            hits[row, rule], undecided[row, rule] = truth == 1, np.isnan(truth)
            if truth == 1 and program.rules[rule, 1] != TRIAL:
                outcome, decider = program.rules[rule, 1], rule
        for entity in range(payments.entities):
            code = listed(slots, payments.tokens[row, entity], now)
            hits[row, block] |= code == BLOCKED
            hits[row, allow] |= code == ALLOWED
        if hits[row, block]:
            outcome, decider = Outcome.DECLINE.value, block
        elif hits[row, allow]:
            outcome, decider = Outcome.APPROVE.value, allow
        outcomes[row], deciders[row] = outcome, decider
    return outcomes, deciders, hits, undecided


@step
def _compute(program: Program, payments: Payments, row: int, registers: Floats) -> None:
    steps = program.instructions
    for at in range(len(steps)):
        op, a, b, c = steps[at, 0], steps[at, 1], steps[at, 2], steps[at, 3]
        if op == Op.TOKEN_IN:
            token = payments.tokens[row, a]
            value = np.nan if token == ABSENT else _among(program.tokens[b:c], token)
        elif op < Op.UNKNOWN:
            value = _read(payments, row, op, a)
        elif op == Op.NUMBER_IN:
            x = registers[a]
            value = x if np.isnan(x) else _among(program.numbers[b:c], x)
        else:
            value = _combine(op, registers[a], registers[b])
        registers[steps[at, 4]] = value


@step
def _read(payments: Payments, row: int, op: int, column: int) -> float:
    if op == Op.NUMBER:
        return float(payments.numbers[row, column])
    if op == Op.HISTORY:
        return float(payments.history[row, column])
    if op == Op.FIELD_MISSING:
        return 1.0 * bool(payments.missing[row, column])
    if op == Op.SCORE:
        return float(payments.scores[row])
    if op == Op.P_VALUE:
        return float(payments.p_values[row])
    if op == Op.PROBABILITY:
        return float(payments.probabilities[row])
    if op == Op.FLAGGED:
        return 1.0 * bool(payments.flagged[row])
    if op == Op.DEGRADED:
        return 1.0 * payments.degraded
    if op == Op.TIME or np.isnan(payments.times[row]):
        return float(payments.times[row])
    local = payments.local_times[row]
    return hour_of(local) if op == Op.HOUR else weekday_of(local) + 1


@step
def _combine(op: int, x: float, y: float) -> float:
    if op == Op.UNKNOWN:
        return 1.0 * bool(np.isnan(x))
    if op == Op.AND:
        return 0.0 if x == 0 or y == 0 else x * y
    if op == Op.OR:
        return 1.0 if x == 1 or y == 1 else x + y
    if op == Op.NOT:
        return 1 - x
    if op == Op.ABS:
        return abs(x)
    if np.isnan(x) or np.isnan(y):
        return np.nan
    if op == Op.LESS:
        return 1.0 * (x < y)
    if op == Op.AT_MOST:
        return 1.0 * (x <= y)
    if op == Op.EQUAL:
        return 1.0 * (x == y)
    if op == Op.ADD:
        return x + y
    if op == Op.SUBTRACT:
        return x - y
    if op == Op.MULTIPLY:
        return x * y
    return x / y if y else np.nan


@step
def _among(ascending: Array, value: float) -> float:
    at = count_below(ascending, value)
    return 1.0 if at < len(ascending) and ascending[at] == value else 0.0
