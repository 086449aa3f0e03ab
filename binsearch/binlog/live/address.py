"""A server's URL, with its settings and its password."""

import os
import re
from collections.abc import Callable
from typing import Any
from urllib.parse import parse_qsl, unquote, unquote_to_bytes, urlsplit

from ..._runtime.extras import require
from ..._runtime.messages import printable
from ...errors import ArgumentError

FILES = ("ssl_ca", "ssl_cert", "ssl_key", "option_file")
SWITCHES = ("ssl_verify_identity", "ssl_disabled")
SETTINGS = (*FILES, "unix_socket", *SWITCHES)
OPTION_FILE = "~/.my.cnf"
SILENT_SECONDS = 30
ESCAPES = dict(zip("btnrs\\\"'", "\b\t\n\r \\\"'"))  # in an option file


def _settings(given: dict[str, str]) -> dict[str, Any]:
    """As PyMySQL takes them. What would quietly weaken TLS is refused."""
    if not given.keys() <= set(SETTINGS):
        raise ArgumentError(f"the settings in a server's URL are {', '.join(SETTINGS)}")
    settings: dict[str, Any] = dict(given)
    for name, value in given.items():
        if name in SWITCHES and value not in ("true", "false"):
            raise ArgumentError(f"{name} must be true or false")
        settings[name] = value == "true" if name in SWITCHES else os.path.expanduser(value)
        if not value or (name in FILES and not os.access(settings[name], os.R_OK)):
            raise ArgumentError(f"{name} must name a file that can be read, not {value!r}")
    wants_tls = any(settings.get(name) for name in (*FILES[:3], "ssl_verify_identity"))
    if wants_tls and settings.get("ssl_disabled"):
        raise ArgumentError("ssl_disabled=true contradicts the other settings of TLS")
    if ("ssl_cert" in given) != ("ssl_key" in given):
        raise ArgumentError("ssl_cert and ssl_key go together; they may name the same file")
    if "ssl_ca" in given:
        return {"ssl_verify_cert": True, "ssl_verify_identity": True} | settings
    return {"ssl_disabled": "unix_socket" in given and not wants_tls} | settings


def _password_in(option_file: str) -> str:
    """PyMySQL would keep a comment and the escapes, which the server's own client does not."""
    parser = require("pymysql.optionfile", "reading from a server").Parser()
    try:
        parser.read(option_file)
    except Exception:  # whose message would quote the line
        parser = None
    if parser is None:
        raise ArgumentError(f"{printable(option_file)} is no option file that can be understood")
    text = dict(parser.items("client") if "client" in parser else ()).get("password") or ""
    quoted = re.fullmatch(r"""(["'])((?:\\.|[^\\])*?)\1\s*(#.*)?""", text)
    value = quoted[2] if quoted else text.partition("#")[0].strip()
    return re.sub(r"\\(.)", lambda found: ESCAPES.get(found[1], found[0]), value)


class Address:
    """Nothing prints its password, which only `connect` can reach."""

    def __init__(self, url: str) -> None:
        scheme, _, rest = url.partition("://")
        account, _, rest = rest.rpartition("@")  # so that a password may hold any character
        user, has_password, password = account.partition(":")
        try:
            parts = urlsplit(f"//{rest}")
            place = {"host": parts.hostname, "port": parts.port}
        except ValueError:
            raise ArgumentError("a server's URL is like mysql://user:password@host:3306") from None
        self.label = printable(f"{scheme}://{user}{'@' * bool(user)}{parts.netloc}")
        settings = _settings(dict(parse_qsl(parts.query, keep_blank_values=True)))
        secret = unquote_to_bytes(password)
        if not has_password:
            secret = os.fsencode(os.getenv("MYSQL_PWD", ""))
        option_file = settings.pop("option_file", os.path.expanduser(OPTION_FILE))
        if os.path.exists(option_file):
            stored = os.fsencode(_password_in(option_file))
            settings["read_default_file"], secret = option_file, secret or stored
        pymysql = require("pymysql", "reading from a server")
        self.connect: Callable[[], Any] = lambda: pymysql.connect(
            user=unquote(user) or None,
            password=secret,
            read_timeout=SILENT_SECONDS,
            autocommit=True,
            program_name="binsearch",
            **place,
            **settings,
        )
