"""Logged DDL in a script: which statements concern a table, and how to run them again."""

import re
from contextlib import suppress

from ..._runtime.messages import option
from ..decode import charsets
from ..decode.events import Server
from ..reader.engine import Tables
from ..reader.files import LogFile
from ..schema.effects import Effect
from ..schema.shapes import literal, quoted
from ..schema.statements import Statement
from ..schema.tokenizer import Name, NotUnderstood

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


def _effects(statement: Statement) -> list[Effect] | None:
    """Those that change tables. None if the statement is not understood."""
    with suppress(NotUnderstood):
        if effects := list(statement.effects()):
            return [each for each in effects if each.name[1] or each.op == "drop"]
    return None


def _covers(name: Name | None, table: str) -> bool:
    """Some servers ignore the case of names, and the log does not say which."""
    database, _, own = table.lower().partition(".")
    return name is not None and name[0].lower() == database and name[1].lower() in (own, "")


def _may_change(statement: Statement, table: str) -> bool:
    is_whole = statement.begins(DATABASE_DDL) and statement.mentions(table.partition(".")[0])
    if not is_whole and not statement.may_name(table):
        return False
    effects = _effects(statement)
    return effects is None or any(
        _covers(each.name, table) or (each.op != "create" and _covers(each.other, table))
        for each in effects
    )


def concerns(statement: Statement, table: Tables) -> bool:
    """Whether this is DDL or a TRUNCATE that may change those tables, or with None any table."""
    if not statement.is_repeatable or table is None:
        return statement.is_repeatable
    return any(_may_change(statement, name) for name in table)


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
        effects, names = _effects(statement), sorted(table)
        if effects and all(each.op == "drop" for each in effects):
            dropped = [name.split(".", 1) for name in names if _may_change(statement, name)]
            listed = ", ".join(".".join(map(quoted, name)) for name in dropped)
            checks = f"SET foreign_key_checks = {settings['foreign_key_checks']};"
            return [checks, f"DROP TABLE IF EXISTS {listed};"]
        involved = [name for each in effects or () for name in (each.name, each.other) if name]
        if not effects or not all(any(_covers(each, name) for name in names) for each in involved):
            verb = "involves" if effects else "may involve"
            cause = f"{verb} other tables than {', '.join(names)}"
            raise refusal(cause, f"leave out {option('table')} to redo them all, or {in_parts}")
    uses_database = statement.database and not statement.begins(DATABASE_DDL)
    return [
        *([f"USE {quoted(statement.database)};"] if uses_database else []),
        f"SET {', '.join(f'{name} = {value}' for name, value in settings.items())};",
        *_sent(statement),
        f"SET {', '.join(f'{name} = DEFAULT' for name in settings)};",
    ]
