"""The Open Inference Protocol (KServe V2): tensors to transactions, and answers to tensors."""

import math
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any
from weakref import WeakKeyDictionary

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
_DATATYPES = {"amount": "FP64", "number": "FP64", "boolean": "BOOL"}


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
        self._fields = {"fields": ",".join(schema.names)}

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
            "outputs": [self.output(output, -1) for output in self.outputs],
        }

    def output(self, name: str, rows: int) -> dict[str, Any]:
        tensor: dict[str, Any] = {"name": name, "datatype": _OUTPUTS[name], "shape": [rows]}
        if name == "attributions":
            tensor["shape"].append(len(self._schema.names))
            tensor["parameters"] = self._fields
        return tensor


_layouts: WeakKeyDictionary[Pipeline, Layout] = WeakKeyDictionary()


def layout_of(model: Pipeline) -> Layout:
    return _layouts.get(model) or _layouts.setdefault(model, Layout(model))


class Request:
    """`_values` yields its rows one after another, each in the order of `_names`."""

    def __init__(self, layout: Layout, body: Any) -> None:
        self._layout = layout
        inputs: Any = body.get("inputs") if isinstance(body, dict) else None
        _expect(inputs and isinstance(inputs, list), "the body needs a list of 'inputs'")
        self._id, outputs = body.get("id"), body.get("outputs") or []
        _expect(self._id is None or isinstance(self._id, str), "'id' must be a string")
        _expect(isinstance(outputs, list), "'outputs' must be a list")
        self._outputs = list(dict.fromkeys(map(_name, outputs))) or layout.outputs
        if outputs and not set(self._outputs) <= set(layout.outputs):
            raise Problem(400, f"the outputs are {', '.join(layout.outputs)}")
        self._names, self.rows, self._values = self._read(inputs)
        if self.rows > limits.BATCH_ROWS:
            raise Problem(413, f"a request may hold at most {limits.BATCH_ROWS:,} rows")

    def records(self, size: int) -> Iterator[list[dict[str, Any]]]:
        """It can be read once."""
        rows = (dict(zip(self._names, self._values, strict=False)) for _ in range(self.rows))
        while piece := list(islice(rows, size)):
            yield piece

    def response(self, name: str, answers: list[Any]) -> dict[str, Any]:
        outputs = []
        for output in self._outputs:
            data = [answer[output] for answer in answers]
            if output == "attributions":
                data = [*chain.from_iterable(map(dict.values, data))]
            elif _OUTPUTS[output] == "BYTES":  # a tensor has no null
                data = [text or "" for text in data]
            outputs.append({**self._layout.output(output, self.rows), "data": data})
        return {
            "model_name": name,
            "model_version": self._layout.version,
            **({} if self._id is None else {"id": self._id}),
            "parameters": {"degraded": any(answer["degraded"] for answer in answers)},
            "outputs": outputs,
        }

    def _read(self, inputs: list[Any]) -> tuple[list[str], int, Iterator[Any]]:
        columns, matrix = {}, self._layout.matrix
        for tensor in inputs:
            name = _name(tensor)
            if name in self._layout.columns:
                shape, data = _contents(tensor, f"input '{name}'")
                _expect(
                    shape[1:] in ([], [1]), f"input '{name}' must have shape [rows] or [rows, 1]"
                )
                _expect(name not in columns, f"input '{name}' is given twice")
                columns[name] = data
        if matrix and len(inputs) == 1 and not columns:
            shape, data = _contents(inputs[0], "the input")
            if shape[1:] != [len(matrix)]:
                wanted = f"[rows, {len(matrix)}]: {', '.join(matrix)}"
                raise Problem(400, f"a single input must have shape {wanted}")
            return matrix, shape[0], iter(data)
        _expect(columns, "no input is named after a field of the model")
        sizes = {len(values) for values in columns.values()}
        _expect(len(sizes) == 1, "all inputs must have the same number of rows")
        return list(columns), sizes.pop(), chain.from_iterable(zip(*columns.values(), strict=True))


def _name(tensor: Any) -> str:
    name = tensor.get("name") if isinstance(tensor, dict) else None
    _expect(isinstance(name, str), "each tensor needs a 'name'")
    return str(name)


def _contents(tensor: dict[str, Any], which: str) -> tuple[list[int], list[Any]]:
    shape, data = tensor.get("shape"), tensor.get("data")
    if not (
        isinstance(shape, list)
        and 1 <= len(shape) <= 2
        and all(type(n) is int and n >= 0 for n in shape)
    ):
        raise Problem(400, f"{which} needs a 'shape' of one or two sizes")
    if not isinstance(data, list):
        raise Problem(400, f"{which} needs a list of 'data'")
    if data and isinstance(data[0], list):
        _expect(
            all(isinstance(row, list) and [len(row)] == shape[1:] for row in data),
            f"{which} is ragged",
        )
        data = [value for row in data for value in row]
    _expect(len(data) == math.prod(shape), f"{which} has data that does not fit its shape")
    return shape, data


def _expect(condition: object, complaint: str) -> None:
    if not condition:
        raise Problem(400, complaint)
