"""The Open Inference Protocol (KServe V2): tensors to transactions, and answers to tensors."""

import math
from itertools import chain
from operator import attrgetter
from typing import Any
from weakref import WeakKeyDictionary

import msgspec

from askance.answer import Printable, values_of
from askance.model.pipeline import Pipeline
from askance.service import limits
from askance.service.problems import Problem

_OUTPUTS = {
    "score": "FP64",
    "p_value": "FP64",
    "flagged": "BOOL",
    "attributions": "FP64",
    "outcome": "BYTES",
    "rule": "BYTES",
    "decision_id": "BYTES",
    "fraud_probability": "FP64",
}
_is_degraded = attrgetter("degraded")
_DATATYPES = {"amount": "FP64", "number": "FP64", "boolean": "BOOL"}


class _Tensor(msgspec.Struct, omit_defaults=True, gc=False):
    name: str
    datatype: str
    shape: tuple[int, ...]
    parameters: dict[str, str] | None = None
    data: list[Any] | None = None


class Layout:
    """A model's tensors."""

    def __init__(self, model: Pipeline) -> None:
        schema = self._schema = model.schema
        self.version, self.columns = model.version, frozenset(schema.columns)
        # As with the array that scikit-learn was given: the training file's order of columns.
        used = [told.column for told in model.provenance.roles if told.column in self.columns]
        self.matrix = used if len(schema.numeric) == len(schema.columns) else []
        self.outputs = [
            name for name in _OUTPUTS if name != "fraud_probability" or model.plain.odds
        ]
        self._fields, self._width = {"fields": ",".join(schema.names)}, len(schema.names)

    def metadata(self, name: str) -> dict[str, Any]:
        types = {field.name: _DATATYPES.get(field.role, "BYTES") for field in self._schema.fields}
        return {
            "name": name,
            "versions": [self.version],
            "platform": "askance",
            "inputs": [
                {"name": column, "datatype": types.get(column, "BYTES"), "shape": [-1]}
                for column in self._schema.columns
            ],
            "outputs": msgspec.to_builtins([self.output(name, -1) for name in self.outputs]),
        }

    def output(self, name: str, rows: int, data: list[Any] | None = None) -> _Tensor:
        if name == "attributions":
            return _Tensor(name, _OUTPUTS[name], (rows, self._width), self._fields, data)
        return _Tensor(name, _OUTPUTS[name], (rows,), None, data)


_layouts: WeakKeyDictionary[Pipeline, Layout] = WeakKeyDictionary()


def layout_of(model: Pipeline) -> Layout:
    return _layouts.get(model) or _layouts.setdefault(model, Layout(model))


class Request:
    """`_values` holds its rows one after another, each in the order of `_names`."""

    def __init__(self, layout: Layout, body: Any) -> None:
        self._layout = layout
        inputs: Any = body.get("inputs") if isinstance(body, dict) else None
        _expect(inputs and isinstance(inputs, list), "the body needs a list of 'inputs'")
        self._id, outputs = body.get("id"), body.get("outputs") or []
        _expect(self._id is None or isinstance(self._id, str), "'id' must be a string")
        _expect(isinstance(outputs, list), "'outputs' must be a list")
        self._outputs = list(dict.fromkeys(map(_name, outputs))) if outputs else layout.outputs
        if outputs and not set(self._outputs) <= set(layout.outputs):
            raise Problem(400, f"the outputs are {', '.join(layout.outputs)}")
        self._names, self.rows, self._values = self._read(inputs)
        if self.rows > limits.BATCH_ROWS:
            raise Problem(413, f"a request may hold at most {limits.BATCH_ROWS:,} rows")

    def records(self, first: int, most: int) -> list[dict[str, Any]]:
        names, width = self._names, len(self._names)
        values = iter(self._values[first * width : (first + most) * width])
        return [dict(zip(names, values)) for _ in range(min(most, self.rows - first))]  # noqa: B905

    def response(self, name: str, answers: list[Printable]) -> dict[str, Any]:
        outputs, tensor = [], self._layout.output
        for output in self._outputs:
            data: list[Any] = []
            for answer in answers:
                value = getattr(answer, output)
                if output == "attributions":
                    data += values_of(value)
                else:
                    data.append("" if value is None and _OUTPUTS[output] == "BYTES" else value)
            outputs.append(tensor(output, self.rows, data))
        return {
            "model_name": name,
            "model_version": self._layout.version,
            **({} if self._id is None else {"id": self._id}),
            "parameters": {"degraded": any(map(_is_degraded, answers))},
            "outputs": outputs,
        }

    def _read(self, inputs: list[Any]) -> tuple[list[str], int, list[Any]]:
        columns, matrix = {}, self._layout.matrix
        for tensor in inputs:
            name = _name(tensor)
            if name in self._layout.columns:
                shape, data = _contents(tensor, name)
                if shape[1:] not in ([], [1]):
                    raise Problem(400, f"input '{name}' must have shape [rows] or [rows, 1]")
                if name in columns:
                    raise Problem(400, f"input '{name}' is given twice")
                columns[name] = data
        if matrix and len(inputs) == 1 and not columns:
            shape, data = _contents(inputs[0], "")
            if shape[1:] != [len(matrix)]:
                wanted = f"[rows, {len(matrix)}]: {', '.join(matrix)}"
                raise Problem(400, f"a single input must have shape {wanted}")
            return matrix, shape[0], data
        _expect(columns, "no input is named after a field of the model")
        sizes = {len(values) for values in columns.values()}
        _expect(len(sizes) == 1, "all inputs must have the same number of rows")
        return [*columns], sizes.pop(), [*chain.from_iterable(zip(*columns.values(), strict=True))]


def _name(tensor: Any) -> str:
    if isinstance(tensor, dict) and isinstance(name := tensor.get("name"), str):
        return name
    raise Problem(400, "each tensor needs a 'name'")


def _contents(tensor: dict[str, Any], name: str) -> tuple[list[int], list[Any]]:
    shape, data = tensor.get("shape"), tensor.get("data")
    if not (
        isinstance(shape, list)
        and 1 <= len(shape) <= 2
        and type(shape[0]) is type(shape[-1]) is int
        and min(shape) >= 0
    ):
        raise _bad_input(name, "needs a 'shape' of one or two sizes")
    if not isinstance(data, list):
        raise _bad_input(name, "needs a list of 'data'")
    if data and isinstance(data[0], list):
        if not all(isinstance(row, list) and [len(row)] == shape[1:] for row in data):
            raise _bad_input(name, "is ragged")
        data = [value for row in data for value in row]
    if len(data) != math.prod(shape):
        raise _bad_input(name, "has data that does not fit its shape")
    return shape, data


def _bad_input(name: str, complaint: str) -> Problem:
    return Problem(400, f"input '{name}' {complaint}" if name else f"the input {complaint}")


def _expect(condition: object, complaint: str) -> None:
    if not condition:
        raise Problem(400, complaint)
