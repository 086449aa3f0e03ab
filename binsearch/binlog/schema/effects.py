"""What a statement does to which tables. The schema, the markers and a redo all go by this."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from .tokenizer import Name, Tokens

DATABASE_OPTIONS = ("DEFAULT", "CHARACTER", "CHARSET", "COLLATE")


class Effect(NamedTuple):
    op: Literal["create", "alter", "drop", "rename", "truncate", "index"]
    name: Name  # with no table's name, it stands for the database
    other: Name | None = None  # a new name, the table after LIKE, or one that trades a partition
    clauses: Sequence[Tokens] = ()  # the rest of a CREATE, or the clauses of an ALTER
    may_exist: bool = False


def _table(tokens: Tokens, database: str) -> Name:
    name = tokens.table(database)
    if tokens.take("WAIT", "NOWAIT") == "WAIT":
        tokens.skip()
    return name


def _alter(name: Name, tokens: Tokens, database: str) -> Iterator[Effect]:
    clauses, new_name, other = [], name, None
    for clause in tokens.split(","):
        if clause.peek() == "RENAME" and clause.peek(1) not in ("COLUMN", "INDEX", "KEY"):
            clause.take("RENAME TO", "RENAME AS", "RENAME =", "RENAME")
            new_name = clause.table(database)
            continue
        clauses.append(clause)
        if clause.peek() in ("EXCHANGE", "CONVERT") and (rest := clause.split("TABLE")[1:]):
            other = rest[0].table(database)
    yield Effect("alter", name, other, clauses)
    if new_name != name:
        yield Effect("rename", name, new_name)


def read_effects(tokens: Tokens, database: str) -> Iterator[Effect]:
    """In the order that they happen. There are none unless this is DDL or a TRUNCATE."""
    if tokens.take("SET STATEMENT"):  # MariaDB's settings for just this statement
        while tokens and not tokens.take("FOR"):
            tokens.skip()
    if tokens.take("TRUNCATE TABLE", "TRUNCATE"):
        yield Effect("truncate", tokens.table(database))
        return
    verb = tokens.take("CREATE OR REPLACE", "CREATE", "ALTER", "DROP", "RENAME")
    while tokens.take("ONLINE", "OFFLINE", "IGNORE", "UNIQUE", "FULLTEXT", "SPATIAL"):
        pass
    kind = tokens.take("TABLES", "TABLE", "DATABASE", "SCHEMA", "INDEX")
    may_exist = bool(tokens.take("IF NOT EXISTS", "IF EXISTS"))
    if not verb or not kind:
        return
    if kind == "INDEX":
        drops_key = verb == "DROP" and tokens.take_name("PRIMARY")
        while not tokens.take("ON"):
            tokens.name()
        clauses = [Tokens(["DROP", "PRIMARY", "KEY"])] if drops_key else []
        yield Effect("alter" if drops_key else "index", tokens.table(database), None, clauses)
    elif kind in ("DATABASE", "SCHEMA"):
        is_unnamed = verb == "ALTER" and tokens.peek() in DATABASE_OPTIONS
        name = database if is_unnamed else tokens.name(), ""
        if verb in ("DROP", "CREATE OR REPLACE"):
            yield Effect("drop", name)
        if verb != "DROP":
            yield Effect("alter" if verb == "ALTER" else "create", name, None, [tokens], may_exist)
    elif verb == "DROP":
        yield from (Effect("drop", each.table(database)) for each in tokens.split(","))
    elif verb == "RENAME":
        for pair in tokens.split(","):
            name = _table(pair, database)
            pair.take("TO")
            yield Effect("rename", name, pair.table(database))
    elif verb == "ALTER":
        yield from _alter(_table(tokens, database), tokens, database)
    else:
        name = tokens.table(database)
        if verb == "CREATE OR REPLACE":
            yield Effect("drop", name)
        is_wrapped = tokens.peek() == "(" and Tokens(tokens[0]).peek() == "LIKE"
        body = tokens.group()[0] if is_wrapped else tokens
        like = body.table(database) if body.take("LIKE") else None
        yield Effect("create", name, like, [body], may_exist)
