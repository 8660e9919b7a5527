"""Checking conditions against a model, and turning them into one program."""

import ast
import math
from collections.abc import Sequence
from functools import reduce
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from askance.errors import AskanceError, require
from askance.features.batch import CARD_SIZED
from askance.features.tokens import joined, tokenisers
from askance.history.record import ABSENT, PLACEHOLDER
from askance.model.pipeline import Pipeline
from askance.policy.names import Kind, Names, Source, written
from askance.policy.program import Op, Program
from askance.policy.syntax import Name, Word, parse
from askance.tables import values

MOST_STEPS = 10_000

_ARITHMETIC = {ast.Add: Op.ADD, ast.Sub: Op.SUBTRACT, ast.Mult: Op.MULTIPLY, ast.Div: Op.DIVIDE}
_FUNCTIONS: dict[str, tuple[Op, Kind]] = {
    "abs": (Op.ABS, "a number"),
    "hour": (Op.HOUR, "a time"),
    "weekday": (Op.WEEKDAY, "a time"),
}
_ALLOWED = "comparisons, in, and, or, not, + - * /, missing(), abs(), hour() and weekday()"


class _Value(NamedTuple):
    """A part of a condition. Categories and text have no register."""

    kind: Kind | str
    register: int = -1
    source: Source | None = None
    literal: float | tuple[str, ...] | None = None  # text has a part for each column of a key

    def __str__(self) -> str:
        return f"{written(self.source.name)} ({self.kind})" if self.source else self.kind


class Compiler:
    """A step that several rules share is computed once."""

    def __init__(self, model: Pipeline) -> None:
        self._model, self._names = model, Names(model)
        self._tokenisers = tokenisers(model.schema, model.key)
        self._places: dict[tuple[Op, int, int, int] | float, int] = {}
        self._tokens: list[int] = []
        self._numbers: list[float] = []
        self._words: dict[str, Word] = {}
        self.history: dict[str, int] = {}  # the named features that are read, and their columns

    def condition(self, source: str) -> int:
        """The register that will hold its truth."""
        tree, self._words = parse(source)
        return self._register(tree, "true or false")

    def program(self, rules: Sequence[tuple[int, int]]) -> Program:
        steps = [(*key, at) for key, at in self._places.items() if isinstance(key, tuple)]
        return Program(
            np.array(steps, np.int64).reshape(-1, 5),
            np.array([np.nan if isinstance(key, tuple) else key for key in self._places]),
            np.array(self._tokens, np.uint64),
            np.array(self._numbers, np.float64),
            np.array(rules, np.int64).reshape(-1, 2),
        )

    def _emit(self, op: Op, a: int = 0, b: int = 0, c: int = 0) -> int:
        return self._place((op, a, b, c))

    def _place(self, key: tuple[Op, int, int, int] | float) -> int:
        require(len(self._places) < MOST_STEPS, f"takes the policy past {MOST_STEPS:,} steps")
        return self._places.setdefault(key, len(self._places))

    def _register(self, node: ast.expr, kind: Kind) -> int:
        value = self._value(node)
        require(value.kind == kind, f"has {value} where {kind} is needed")
        return value.register

    def _value(self, node: ast.expr) -> _Value:
        match node, self._literal(node):
            case _, bool(truth):
                return _Value("true or false", self._place(float(truth)))
            case _, float(number):
                return _Value("a number", self._place(number), literal=number)
            case _, tuple(parts):
                return _Value("text", literal=parts)
            case ast.Name(leaf), _ if isinstance(name := self._words[leaf], Name):
                source = self._names.find(name)
                column = source.column
                if source.op == Op.HISTORY:
                    column = self.history.setdefault(source.name, len(self.history))
                register = -1 if source.op == Op.TOKEN_IN else self._emit(source.op, column)
                return _Value(source.kind, register, source)
            case ast.BoolOp(joint, parts), _:
                truths = [self._register(part, "true or false") for part in parts]
                return self._joined(Op.AND if isinstance(joint, ast.And) else Op.OR, truths)
            case ast.Compare(first, ops, others), _:
                pairs = zip(ops, pairwise([first, *others]), strict=True)
                return self._joined(Op.AND, [self._comparison(op, *pair) for op, pair in pairs])
            case ast.UnaryOp(ast.Not(), operand), _:
                truth_at = self._register(operand, "true or false")
                return _Value("true or false", self._emit(Op.NOT, truth_at))
            case ast.UnaryOp(ast.USub(), operand), _:
                operands = self._place(0.0), self._register(operand, "a number")
                return _Value("a number", self._emit(Op.SUBTRACT, *operands))
            case ast.BinOp(left, sign, right), _ if type(sign) in _ARITHMETIC:
                operands = self._register(left, "a number"), self._register(right, "a number")
                return _Value("a number", self._emit(_ARITHMETIC[type(sign)], *operands))
            case ast.Call(ast.Name(leaf), [argument], []), _:
                return self._call(self._words[leaf], argument)
            case ast.Tuple([_, *_]), _:
                raise AskanceError("has a comma outside a list; write 1000, not 1,000")
        raise AskanceError(f"may use only {_ALLOWED}")

    def _literal(self, node: ast.expr) -> bool | float | tuple[str, ...] | None:
        match node:
            case ast.Name(leaf) if not isinstance(word := self._words[leaf], Name):
                require(word != math.inf, "has a number that is too large")
                return (word,) if isinstance(word, str) else word
            case ast.UnaryOp(ast.USub(), operand) if isinstance(n := self._literal(operand), float):
                return -n
            case ast.Tuple(items):
                words = [self._words[item.id] for item in items if isinstance(item, ast.Name)]
                texts = tuple(word for word in words if isinstance(word, str))
                return texts if items and len(texts) == len(items) else None
        return None

    def _joined(self, op: Op, truths: list[int]) -> _Value:
        return _Value("true or false", reduce(lambda a, b: self._emit(op, a, b), truths))

    def _call(self, function: Word, argument: ast.expr) -> _Value:
        name = function.text if isinstance(function, Name) else ""
        if name == "missing":
            value = self._value(argument)
            require(value.kind != "text", "needs a name in missing(), without quotes")
            if value.source and value.source.field:
                field = self._model.schema.fields.index(value.source.field)
                return _Value("true or false", self._emit(Op.FIELD_MISSING, field))
            return _Value("true or false", self._emit(Op.UNKNOWN, value.register))
        require(name in _FUNCTIONS, f"may use only {_ALLOWED}")
        op, kind = _FUNCTIONS[name]
        require(
            op != Op.HOUR or not self._model.schema.dates_only,
            "uses hour(), but the model was trained on dates without times",
        )
        return _Value("a number", self._emit(op, self._register(argument, kind)))

    def _comparison(self, op: ast.cmpop, first: ast.expr, second: ast.expr) -> int:
        left = self._value(first)
        if isinstance(op, ast.In | ast.NotIn):
            if not isinstance(second, ast.List | ast.Tuple):
                raise AskanceError("needs a list after 'in', such as ['GB', 'IE']")
            truth = self._member(left, second.elts)
        else:
            right = self._value(second)
            if left.literal is not None and right.literal is None:
                left, right, second, op = right, left, first, _MIRRORED.get(type(op), op)
            if isinstance(op, ast.Eq | ast.NotEq) and right.literal is not None:
                truth = self._member(left, [second])
            else:
                truth = self._ordered(op, left, right)
        return self._emit(Op.NOT, truth) if isinstance(op, ast.NotIn | ast.NotEq) else truth

    def _ordered(self, op: ast.cmpop, left: _Value, right: _Value) -> int:
        if left.kind == "a time" and isinstance(right.literal, tuple):
            right = _Value(left.kind, self._place(self._number(left, right.literal)))
        require(
            left.kind == right.kind or right.kind == "text",
            f"compares {left} with {right}",
        )
        require(
            left.kind != "a category",
            f"can only test {left} with ==, != or in, against text in quotes",
        )
        require(right.kind != "text", f"compares {left} with text")
        a, b = left.register, right.register
        if isinstance(op, ast.Eq | ast.NotEq):
            return self._emit(Op.EQUAL, a, b)
        strict = isinstance(op, ast.Lt | ast.Gt)
        a, b = (b, a) if isinstance(op, ast.Gt | ast.GtE) else (a, b)
        return self._emit(Op.LESS if strict else Op.AT_MOST, a, b)

    def _member(self, value: _Value, nodes: list[ast.expr]) -> int:
        literals = [self._literal(node) for node in nodes]
        require(None not in literals, "has a name in a list; text needs quotes, as in ['GB']")
        if value.source and value.kind == "a category":
            start = len(self._tokens)
            self._tokens += sorted({self._token(value, value.source, one) for one in literals})
            return self._emit(Op.TOKEN_IN, value.source.column, start, len(self._tokens))
        require(value.kind != "text", "has text where a name is needed; names go without quotes")
        start = len(self._numbers)
        self._numbers += sorted({self._number(value, one) for one in literals})
        return self._emit(Op.NUMBER_IN, value.register, start, len(self._numbers))

    def _number(self, value: _Value, literal: object) -> float:
        match value.kind, literal:
            case "true or false", bool(truth):
                return float(truth)
            case "a number", float(number):
                # Such numbers lose their last digits as they are read.
                require(abs(number) < CARD_SIZED, f"tests {value} for a number of over 12 digits")
                return number
            case "a time", (str(text),) if text.strip():
                try:
                    return values.instant(text, self._model.schema.zone)
                except ValueError as error:
                    raise AskanceError(f"compares {value} with text that {error}") from None
        raise AskanceError(f"compares {value} with {_kind_of(literal)}")

    def _token(self, value: _Value, source: Source, literal: object) -> int:
        if not isinstance(literal, tuple):
            raise AskanceError(f"compares {value} with {_kind_of(literal)}; put that in quotes")
        assert source.field
        require(
            len(literal) == len(source.field.columns),
            f"needs one text for each column of {value}, as in ('1234', '56') for two",
        )
        try:
            token = self._tokenisers[source.column](joined([*map(values.key, literal)]))
        except ValueError as error:
            raise AskanceError(f"compares {value} with text that {error}") from None
        require(token != ABSENT, f"compares {value} with empty text; use missing() for that")
        require(
            token != PLACEHOLDER,
            f"compares {value} with a key that the model takes for nobody in particular, like "
            "'guest', and cannot tell from other such keys",
        )
        return token


_MIRRORED: dict[type, ast.cmpop] = {
    ast.Lt: ast.Gt(),
    ast.LtE: ast.GtE(),
    ast.Gt: ast.Lt(),
    ast.GtE: ast.LtE(),
}


def _kind_of(literal: object) -> str:
    if isinstance(literal, bool):
        return "true or false"
    return "a number" if isinstance(literal, float) else "text"
