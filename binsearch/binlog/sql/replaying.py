"""Logged DDL in a script: which statements concern a table, and how to run them again."""

import re
from contextlib import suppress
from typing import NamedTuple

from ..._runtime.messages import option
from ..decode import charsets
from ..decode.server import Server
from ..reader.engine import Tables, names_in
from ..reader.files import LogFile
from ..schema.history import Name
from ..schema.shapes import quoted
from ..schema.statements import Statement
from ..schema.tokenizer import NotUnderstood, Words, statements
from .guards import literal

# Bits of a query's flags. The last three have these meanings only in MariaDB.
NO_FOREIGN_KEY_CHECKS = 1 << 26
NO_CONSTRAINT_CHECKS, EXPLICIT_DEFAULTS, IF_EXISTS = 1 << 15, 1 << 24, 1 << 28
# The settings that can shape a table or its rows, each with the value that the log leaves out.
LOGGED_SETTINGS = {
    "sql_mode": None,
    "character_set_client": None,
    "collation_connection": None,
    "collation_server": None,
    "default_collation_for_utf8mb4": None,
    "explicit_defaults_for_timestamp": None,
    "auto_increment_increment": 1,
    "auto_increment_offset": 1,
    "lc_time_names": 0,
}
DATABASE_DDL = r"(CREATE|DROP)\s+(OR\s+REPLACE\s+)?(DATABASE|SCHEMA)"
UNREPEATABLE_FILL = (
    r"ALTER\b.*\bADD\b.*\bDEFAULT\b.*"
    r"\b(UUID\w*|SYS_GUID|RAND|RANDOM_BYTES|SYSDATE|CONNECTION_ID|NEXTVAL)\s*\("
)
UNSAFE_IN_SCRIPTS = re.compile(r"[\0-\b\v-\x1f\x7f-\x9f\\]")  # clients drop or interpret these


class Effect(NamedTuple):
    """The tables that a statement changes. An empty name stands for all of a database's."""

    changed: list[Name]
    copied: Name | None = None  # the table whose definition it takes
    drops: bool = False


def _alter_effect(words: Words, database: str) -> Effect:
    changed = [words.table(database)]
    while words:
        if words.take("RENAME COLUMN", "RENAME INDEX", "RENAME KEY"):
            continue
        if words.take("RENAME TO", "RENAME AS", "RENAME", "WITH TABLE", "TO TABLE", "TABLE"):
            changed.append(words.table(database))
        else:
            words.skip()
    return Effect(changed)


def _read_effect(words: Words, database: str) -> Effect:
    verb = words.take("CREATE OR REPLACE", "CREATE", "ALTER", "DROP", "RENAME", "TRUNCATE")
    while words.take("ONLINE", "OFFLINE", "IGNORE", "UNIQUE", "FULLTEXT", "SPATIAL"):
        pass
    kind = words.take("TABLES", "TABLE", "DATABASE", "SCHEMA", "INDEX")
    words.take("IF NOT EXISTS", "IF EXISTS")
    if not verb:
        raise NotUnderstood
    if kind in ("DATABASE", "SCHEMA"):
        drops = verb in ("DROP", "CREATE OR REPLACE")
        return Effect([(words.name(), "")] if drops else [], drops=drops)
    if kind == "INDEX":
        while not words.take("ON"):
            words.name()
        return Effect([words.table(database)])
    if verb == "ALTER":
        return _alter_effect(words, database)
    if verb in ("DROP", "RENAME"):
        names = (name for pair in words.split(",") for name in pair.split("TO"))
        return Effect([name.table(database) for name in names], drops=verb == "DROP")
    name = words.table(database)
    body = next(iter(words.group()), words) if words.peek() == "(" else words
    return Effect([name], body.table(database) if body.take("LIKE") else None)


def _effect(statement: Statement) -> Effect | None:
    """None if the statement is not understood."""
    with suppress(NotUnderstood):
        for words in statements(statement.portable_text):
            return _read_effect(words, statement.database)
    return None


def _covers(name: Name, table: str) -> bool:
    """Some servers ignore the case of names, and the log does not say which."""
    database, _, own = table.lower().partition(".")
    return name[0].lower() == database and name[1].lower() in (own, "")


def _may_change(statement: Statement, table: str) -> bool:
    database, _, name = table.partition(".")
    is_whole = statement.begins(DATABASE_DDL) and statement.mentions(database)
    if not is_whole and not statement.may_name(database, name):
        return False
    effect = _effect(statement)
    return effect is None or any(_covers(each, table) for each in effect.changed)


def concerns(statement: Statement, table: Tables) -> bool:
    """Whether this is DDL or a TRUNCATE that may change those tables, or with None any table."""
    if not statement.is_repeatable or table is None:
        return statement.is_repeatable
    return any(_may_change(statement, name) for name in names_in(table))


def _settings(statement: Statement, server: Server) -> dict[str, object]:
    status, flags = statement.status, statement.status.get("flags", 0)
    settings: dict[str, object] = {
        "timestamp": f"{statement.seconds}.{status.get('microseconds', 0):06}",
        "foreign_key_checks": int(not flags & NO_FOREIGN_KEY_CHECKS),
        **{name: status.get(name, usual) for name, usual in LOGGED_SETTINGS.items()},
        "time_zone": literal(status["time_zone"]) if "time_zone" in status else None,
    }
    if server.is_mariadb:
        settings["check_constraint_checks"] = 0 if flags & NO_CONSTRAINT_CHECKS else None
        settings["sql_if_exists"] = 1 if flags & IF_EXISTS else None
        if flags & EXPLICIT_DEFAULTS or server.version >= (10, 10):
            settings["explicit_defaults_for_timestamp"] = int(bool(flags & EXPLICIT_DEFAULTS))
    return {name: value for name, value in settings.items() if value is not None}


def _sent(statement: Statement) -> list[str]:
    """The server must get the client's own bytes. Those that a script cannot hold go in hex."""
    raw = statement.raw.strip().removesuffix(b" START TRANSACTION").rstrip(b";")
    text = raw.decode(errors="backslashreplace")
    charset = charsets.of_collation(statement.status.get("character_set_client", 0))
    if (raw.isascii() or charset in charsets.UTF8) and not UNSAFE_IN_SCRIPTS.search(text):
        # A line break keeps a comment from hiding the semicolon.
        return [text + ("\n;" if "--" in text or "#" in text else ";")]
    outline = re.sub(r"[^\w(),.=]+", " ", statement.text, flags=re.ASCII)
    return [
        f"SET @binsearch_sql = /* {outline} */ X'{raw.hex()}';",
        "PREPARE binsearch_ddl FROM @binsearch_sql;",
        "EXECUTE binsearch_ddl;",
    ]


def replay(statement: Statement, file: LogFile, table: Tables) -> list[str]:
    """SQL that runs the statement in its own session's settings. The caller's must follow it.

    Raises where that would not leave the rows that it first left, or would change another table.
    """

    def refusal(cause: str, advice: str) -> Exception:
        reason = f"{statement.text[:80]!r} {cause}, so it cannot be redone; {advice}"
        return file.refusal(statement.position.offset, reason)

    in_parts = "stop before it, and start again after it"
    if statement.begins(UNREPEATABLE_FILL, without_literals=True):
        raise refusal("fills a column with values that the log lacks", in_parts)
    settings = _settings(statement, Server.named(file.server))
    if table is not None:
        effect, names = _effect(statement), sorted(names_in(table))
        if effect and effect.drops:
            dropped = [name.split(".", 1) for name in names if _may_change(statement, name)]
            listed = ", ".join(".".join(map(quoted, name)) for name in dropped)
            checks = f"SET foreign_key_checks = {settings['foreign_key_checks']};"
            return [checks, f"DROP TABLE IF EXISTS {listed};"]
        involved = [*effect.changed, *filter(None, [effect.copied])] if effect else []
        if not effect or not all(any(_covers(each, name) for name in names) for each in involved):
            cause = (
                f"{'involves' if effect else 'may involve'} other tables than {', '.join(names)}"
            )
            raise refusal(cause, f"leave out {option('table')} to redo them all, or {in_parts}")
    uses_database = statement.database and not statement.begins(DATABASE_DDL)
    return [
        *([f"USE {quoted(statement.database)};"] if uses_database else []),
        f"SET {', '.join(f'{name} = {value}' for name, value in settings.items())};",
        *_sent(statement),
        f"SET {', '.join(f'{name} = DEFAULT' for name in settings)};",
    ]
