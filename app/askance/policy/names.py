"""The names that a rule may use with a model, and what each stands for."""

from difflib import get_close_matches
from typing import Literal, NamedTuple

from askance.errors import AskanceError
from askance.features.schema import Field
from askance.model.pipeline import Pipeline
from askance.policy.program import Op
from askance.policy.syntax import Name

Kind = Literal["a number", "true or false", "a category", "a time"]


class Source(NamedTuple):
    name: str
    kind: Kind
    op: Op
    column: int = 0
    field: Field | None = None


_KINDS: dict[str, Kind] = {"boolean": "true or false"}
_RESULTS = (
    Source("score", "a number", Op.SCORE),
    Source("p_value", "a number", Op.P_VALUE),
    Source("fraud_probability", "a number", Op.PROBABILITY),
    Source("flagged", "true or false", Op.FLAGGED),
    Source("degraded", "true or false", Op.DEGRADED),
)


class Names:
    def __init__(self, model: Pipeline) -> None:
        schema = model.schema
        fields = [
            Source(field.name, _KINDS.get(field.role, "a number"), Op.NUMBER, at, field)
            for at, field in enumerate(schema.numeric)
        ]
        fields += [
            Source(field.name, "a category", Op.TOKEN_IN, at, field)
            for at, field in enumerate(schema.hashed)
        ]
        if schema.time:
            fields.append(Source(schema.time.name, "a time", Op.TIME, 0, schema.time))
        history = [Source(name, "a number", Op.HISTORY) for name in model.named_features]
        self._bare = {source.name: source for source in (*fields, *history, *_RESULTS)}
        self._quoted = self._bare | {source.name: source for source in fields}
        self._unread = {role.column for role in model.provenance.roles}

    def find(self, name: Name) -> Source:
        """Where a field has a name that is taken, backticks mean the field."""
        known = self._quoted if name.quoted else self._bare
        if name.text in known:
            return known[name.text]
        problem = "is not known"
        if name.text in self._unread:
            problem = "is a column of the training data but not one of the model's fields"
        folded = {one.casefold(): one for one in known}
        text = name.text[:200].casefold()
        close = get_close_matches(text, folded, 5, 0.85) or get_close_matches(text, folded, 1, 0)
        nearest, *others = (written(folded[one]) for one in close)
        raise AskanceError(
            f"names {written(name.text[:200])}, which {problem}; "
            f"the nearest name is {nearest}" + f", then {', '.join(others)}" * bool(others)
        )


def written(name: str) -> str:
    """As a rule must spell it, in quotes of one kind or the other."""
    return f"'{name}'" if all(map(str.isidentifier, name.split("."))) else f"`{name}`"
