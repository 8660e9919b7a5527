"""A policy: the rules of a TOML file, checked against one model."""

import os
import re
import tomllib
from dataclasses import dataclass
from difflib import get_close_matches
from hashlib import blake2b
from pathlib import Path
from typing import Any, NamedTuple

from askance.answer import OutcomeName
from askance.errors import AskanceError, require
from askance.features.named import NamedValues
from askance.model.decision import OUTCOME_NAMES
from askance.model.pipeline import Pipeline
from askance.policy.compiler import Compiler
from askance.policy.program import LIST_NAMES, TRIAL, Program

LARGEST_FILE, MOST_RULES, LONGEST_NAME = 1_000_000, 500, 100

_TOO_LARGE = f"a policy may have at most {LARGEST_FILE:,} bytes"
# TOML's four kinds of string, closed or not, and its comments.
_TEXT = re.compile(
    r'"""(?:\\.|.)*?(?:"{3,5}|\Z)|"(?:\\.|[^"\n])*+"?'
    r"|'''.*?(?:'{3,5}|\Z)|'[^'\n]*+'?|#[^\n]*",
    re.DOTALL,
)
_CARD_LIKE = re.compile(r"\d(?:[ _.-]?\d){11,}")


class Rule(NamedTuple):
    name: str
    outcome: OutcomeName
    trial: bool


@dataclass(frozen=True, eq=False)
class Policy:
    """It fits only the model that it was loaded for, and holds no text of a condition."""

    version: str
    rules: tuple[Rule, ...]
    program: Program
    history: NamedValues | None  # reads the named features that the program needs

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(rule.name for rule in self.rules)


def load_policy(path: str | os.PathLike[str], model: Pipeline) -> Policy:
    return parse_policy(read_policy(path), model, str(path))


def read_policy(path: str | os.PathLike[str]) -> str:
    try:
        with Path(path).open("rb") as file:
            content = file.read(LARGEST_FILE + 1)
    except OSError as error:
        raise AskanceError(f"{path} cannot be read: {error.strerror}") from None
    require(len(content) <= LARGEST_FILE, f"{path}: {_TOO_LARGE}")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise AskanceError(f"{path} is not UTF-8 text") from None


def parse_policy(text: str, model: Pipeline, source: str) -> Policy:
    """`source` names the text in errors."""
    try:
        return _compiled(text, model)
    except AskanceError as error:
        problem = _CARD_LIKE.sub("••••", str(error))
    # Out here, the unmasked error is not kept as this one's context.
    raise AskanceError(f"{source}: {problem}")


def _compiled(text: str, model: Pipeline) -> Policy:
    compiler, rules, compiled = Compiler(model), dict[str, Rule](), []
    for number, table in enumerate(_tables(text), 1):
        name = table.get("name")
        title = f"rule {name[:LONGEST_NAME]!r}" if isinstance(name, str) else f"rule {number}"
        try:
            rule = _rule(table)
            require(rule.name not in rules, "has the name of an earlier rule")
            outcome = TRIAL if rule.trial else OUTCOME_NAMES.index(rule.outcome)
            compiled.append((compiler.condition(table["when"]), outcome))
        except AskanceError as error:
            raise AskanceError(f"{title} {error}") from None
        rules[rule.name] = rule
    history = model.named_values(list(compiler.history)) if compiler.history else None
    # Keyed, or the version would let guesses at a card number in the file be checked.
    version = blake2b(text.encode(), key=model.key, digest_size=4).hexdigest()
    return Policy(version, tuple(rules.values()), compiler.program(compiled), history)


def _tables(text: str) -> list[dict[str, Any]]:
    require(len(text) <= LARGEST_FILE, _TOO_LARGE)
    # A policy has no dotted key, and the parser's time grows with the square of one's depth.
    require(_TEXT.sub("", text).count(".") < 1000, "the file is nested too deeply")
    try:
        document = tomllib.loads(text)
    except ValueError as error:
        raise AskanceError(f"the file is not valid TOML: {error}") from None
    except RecursionError:
        raise AskanceError("the file is nested too deeply") from None
    # An empty file is more often one caught half written than a wish to drop every rule.
    require(document, "the file is empty; for a policy without rules, write: rule = []")
    tables = document.pop("rule", None)
    if document or not isinstance(tables, list) or not all(isinstance(t, dict) for t in tables):
        stray = f"{next(iter(document))[:LONGEST_NAME]!r} is not known; " if document else ""
        raise AskanceError(f"{stray}a policy holds only rules, each under a line [[rule]]")
    require(len(tables) <= MOST_RULES, f"a policy may have at most {MOST_RULES} rules")
    return tables


def _rule(table: dict[str, Any]) -> Rule:
    keys = ("name", "when", "outcome", "trial")
    for key in table.keys() - keys:
        (nearest,) = get_close_matches(key[:LONGEST_NAME], keys, n=1, cutoff=0)
        raise AskanceError(
            f"has the unknown key {key[:LONGEST_NAME]!r}; the nearest is {nearest!r}"
        )
    for key in keys[:3]:
        given = table.get(key)
        require(isinstance(given, str) and given.strip(), f"needs {key!r}, as text")
    rule = Rule(table["name"], table["outcome"], table.get("trial", False))
    require(
        len(rule.name) <= LONGEST_NAME and rule.name.isprintable(),
        f"needs a name on one line, of at most {LONGEST_NAME} characters",
    )
    require(rule.name not in LIST_NAMES, "has a name that is kept for a list")
    require(
        not _CARD_LIKE.search(rule.name),
        "has what may be a card number in its name, which answers and metrics show",
    )
    require(rule.outcome in OUTCOME_NAMES, "needs an outcome of approve, review or decline")
    require(isinstance(rule.trial, bool), "needs trial to be true or false, without quotes")
    return rule
