"""SQL as tokens, with a nested list for what stands in parentheses.

sqlglot's tokenizer settles quotes, escapes and comments. Its parser refuses much ordinary DDL.
"""

import re
from collections import deque
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from ..._runtime.extras import require

VERSIONED_COMMENT = re.compile(r"""('(?:[^'\\]|\\.)*'|`[^`]*`)|/\*M?!\d*(.*?)\*/""", re.DOTALL)
MOST_DEPTH = 64

Name = tuple[str, str]  # of a database and a table


class NotUnderstood(Exception):
    """A statement has a form that binsearch does not know."""


class Quoted(str):
    """A string or an identifier in quotes, which is never a keyword."""


def _keyword(item: Any) -> str:
    return "(" if isinstance(item, list) else "" if isinstance(item, Quoted) else item.upper()


class Tokens(deque[Any]):
    """What is still unread of a statement, or of a part of one."""

    def peek(self, ahead: int = 0) -> str:
        """A keyword in capitals, "(" for a group, or nothing."""
        return _keyword(self[ahead]) if ahead < len(self) else ""

    def take(self, *phrases: str) -> str | None:
        for phrase in phrases:
            words = phrase.split()
            if all(self.peek(at) == word for at, word in enumerate(words)):
                for _ in words:
                    self.popleft()
                return phrase
        return None

    def take_name(self, name: str) -> bool:
        """Takes that name, in any case and with or without quotes."""
        return bool(self and str(self[0]).upper() == name and self.skip())

    def skip(self) -> Any:
        if not self:
            raise NotUnderstood
        return self.popleft()

    def name(self) -> str:
        if self.peek() == "(":
            raise NotUnderstood
        return str(self.skip())

    def table(self, database: str) -> Name:
        first = self.name()
        return (first, self.name()) if self.take(".") else (database, first)

    def group(self) -> list[Tokens]:
        if self.peek() != "(":
            raise NotUnderstood
        return Tokens(self.popleft()).split(",")

    def split(self, mark: str) -> list[Tokens]:
        """The rest, parted at the mark."""
        runs = groupby(self, lambda item: _keyword(item) == mark)
        return [Tokens(run) for is_mark, run in runs if not is_mark]


def statements(sql: str) -> Iterator[Tokens]:
    sqlglot = require("sqlglot", "reading CREATE and ALTER statements")
    # After a first word such as RENAME, the tokenizer would take the rest as one string.
    plain = ", " + VERSIONED_COMMENT.sub(lambda found: found[1] or f" {found[2]} ", sql)
    try:
        tokens = sqlglot.tokenize(plain, read="mysql")[1:]
    except sqlglot.errors.SqlglotError:
        raise NotUnderstood from None
    levels: list[list[Any]] = [[]]
    for token in tokens:
        kind = token.token_type.name
        if kind == "L_PAREN" and len(levels) < MOST_DEPTH:
            levels.append([])
        elif kind == "R_PAREN" and len(levels) > 1:
            items = levels.pop()
            levels[-1].append(items)
        elif kind in ("L_PAREN", "R_PAREN"):
            raise NotUnderstood
        elif kind in ("STRING", "NATIONAL_STRING", "IDENTIFIER"):
            levels[-1].append(Quoted(token.text))
        elif kind.endswith("_STRING"):
            levels[-1].append("0x")
        else:  # as written: the tokenizer joins some keywords, and puts them in capitals
            levels[-1] += plain[token.start : token.end + 1].split()
    if len(levels) > 1:
        raise NotUnderstood
    yield from Tokens(levels[0]).split(";")
