"""Reading a rule's condition into a tree. Python's parser supplies only the grammar."""

import ast
import re
from typing import NamedTuple

from askance.errors import AskanceError, require

LONGEST_CONDITION, DEEPEST = 100_000, 32

_PART = r"(?:`[^`\n]+`|[^\W\d]\w*)"
_WORD = re.compile(
    rf"""(?P<comment>\#.*)
    |(?P<text>'[^'\n]*'|"[^"\n]*")
    |(?P<number>(?:[0-9]+(?:_[0-9]+)*\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)
    |(?P<name>{_PART}(?:\.(?:{_PART}|\w+))*)
    |(?P<stray>[^-+*/<>=!()\[\],\s])""",
    re.VERBOSE,
)
_KEYWORDS = ("and", "or", "not", "in")
_TRUTHS = {"true": True, "false": False}
_FORM = "write it like: amount > 100 and (country not in ['GB', 'IE'] or channel == 'web')"


class Name(NamedTuple):
    text: str
    quoted: bool  # in backticks


Word = Name | str | float | bool


class Condition(NamedTuple):
    """Every leaf of the tree is an `ast.Name` that stands for one of the words.

    So fields may have any name, text has no escapes, and the parser's errors quote no value.
    """

    tree: ast.expr
    words: dict[str, Word]


def parse(source: str) -> Condition:
    require(len(source) <= LONGEST_CONDITION, f"is longer than {LONGEST_CONDITION:,} characters")
    words: dict[str, Word] = {}

    def stand_in(match: re.Match[str]) -> str:
        kind, text = match.lastgroup, match[0]
        if kind == "comment":
            return ""
        if text in _KEYWORDS:
            return text
        if kind == "stray":
            problem = "is never closed" if text in "'\"`" else "has no meaning here"
            raise AskanceError(f"has a {text!r} that {problem}; {_FORM}")
        word: Word
        if kind == "name":
            word = _TRUTHS.get(text.lower(), Name(text.replace("`", ""), "`" in text))
        else:
            word = text[1:-1] if kind == "text" else float(text)
        words[leaf := f"w{len(words)}"] = word
        return f" {leaf} "

    plain = " ".join(_WORD.sub(stand_in, source).split())
    too_deep = f"is nested more than {DEEPEST} levels deep"
    try:
        tree = ast.parse(plain, mode="eval").body
    except SyntaxError as error:
        require("nested" not in error.msg, too_deep)
        raise AskanceError(f"cannot be read; {_hint(plain, words)}") from None
    except (RecursionError, MemoryError):  # how the parser refuses depth
        raise AskanceError(too_deep) from None
    level = [tree]
    for _ in range(DEEPEST):
        level = [n for node in level for n in ast.iter_child_nodes(node) if isinstance(n, ast.expr)]
    require(not level, too_deep)
    return Condition(tree, words)


def _hint(plain: str, words: dict[str, Word]) -> str:
    names = [word.text for word in words.values() if isinstance(word, Name)]
    if re.search(r"(?<![<>=!])=(?!=)", plain):
        return "the comparisons are ==, !=, <, <=, > and >="
    if any(name.lower() in _KEYWORDS for name in names):
        return "write and, or, not and in with small letters"
    if "is" in map(str.lower, names):
        return "test for an absent value with missing(name)"
    if any(isinstance(words[leaf], Name) for leaf in re.findall(r"(w\d+) (?=w)", plain)):
        return "a name with spaces goes in backticks, as in `Merchant Name`"
    return _FORM
