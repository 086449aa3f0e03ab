"""A server's URL, with its settings and its password."""

import os
import re
import ssl
from collections.abc import Callable
from contextlib import suppress
from ipaddress import ip_address
from typing import Any
from urllib.parse import parse_qsl, unquote, unquote_to_bytes, urlsplit

from ..._runtime.extras import require
from ..._runtime.messages import printable
from ...errors import ArgumentError

FILES = ("ssl_ca", "ssl_cert", "ssl_key", "option_file")
SWITCHES = ("ssl_verify_cert", "ssl_verify_identity", "ssl_disabled")
SETTINGS = (*FILES, "unix_socket", *SWITCHES)
OPTION_FILE = "~/.my.cnf"
SILENT_SECONDS = 30
ESCAPES = dict(zip("btnrs\\\"'", "\b\t\n\r \\\"'"))  # in an option file


def _settings(given: dict[str, str]) -> dict[str, Any]:
    """What would quietly weaken TLS is refused."""
    if not given.keys() <= set(SETTINGS):
        raise ArgumentError(f"the settings in a server's URL are {', '.join(SETTINGS)}")
    settings: dict[str, Any] = dict(given)
    for name, value in given.items():
        if name in SWITCHES and value not in ("true", "false"):
            raise ArgumentError(f"{name} must be true or false")
        settings[name] = value == "true" if name in SWITCHES else os.path.expanduser(value)
        if not value or (name in FILES and not os.access(settings[name], os.R_OK)):
            raise ArgumentError(f"{name} must name a file that can be read, not {value!r}")
    checks = any(map(settings.get, ("ssl_ca", "ssl_verify_cert", "ssl_verify_identity")))
    if (checks or "ssl_cert" in given) and settings.get("ssl_disabled"):
        raise ArgumentError("ssl_disabled=true contradicts the other settings of TLS")
    if checks and given.get("ssl_verify_cert") == "false":
        raise ArgumentError("ssl_verify_cert=false contradicts the other settings of TLS")
    if ("ssl_cert" in given) != ("ssl_key" in given):
        raise ArgumentError("ssl_cert and ssl_key go together; they may name the same file")
    return ({"ssl_verify_cert": True} if checks else {}) | settings


def _is_this_machine(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host == "localhost"


def _tls(settings: dict[str, Any], host: str) -> dict[str, Any]:
    """As PyMySQL takes it. The password crosses a network only to a server that is proved."""
    is_socket = "unix_socket" in settings
    is_checked = settings.get("ssl_verify_cert", not (is_socket or _is_this_machine(host)))
    if settings.get("ssl_disabled"):
        return {"ssl_disabled": True}
    if not settings.keys() & {"ssl_verify_cert", "ssl_cert"} and not is_checked:
        return {"ssl_disabled": is_socket}
    try:
        context = ssl.create_default_context(cafile=settings.get("ssl_ca"))
        if "ssl_cert" in settings:
            context.load_cert_chain(settings["ssl_cert"], settings["ssl_key"])
    except ssl.SSLError as error:
        raise ArgumentError(f"ssl_ca, ssl_cert and ssl_key must be PEM files: {error}") from None
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # which MySQL's own certificates fail
    context.check_hostname = is_checked and settings.get("ssl_verify_identity", True)
    context.verify_mode = ssl.CERT_REQUIRED if is_checked else ssl.CERT_NONE
    return {"ssl": context}


def _client_options(option_file: str) -> dict[str, str]:
    """PyMySQL would keep comments and escapes, and take the file's socket for any host."""
    parser = require("pymysql.optionfile", "reading from a server").Parser()
    try:
        parser.read(option_file)
    except Exception:  # whose message would quote the line
        parser = None
    if parser is None:
        raise ArgumentError(f"{printable(option_file)} is no option file that can be understood")
    group = parser.items("client") if "client" in parser else ()
    return {name.replace("-", "_"): _option_value(text or "") for name, text in group}


def _option_value(text: str) -> str:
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
            port = parts.port
        except ValueError:
            raise ArgumentError("a server's URL is like mysql://user:password@host:3306") from None
        self.label = printable(f"{scheme}://{user}{'@' * bool(user)}{parts.netloc}")
        settings = _settings(dict(parse_qsl(parts.query, keep_blank_values=True)))
        option_file = settings.get("option_file", os.path.expanduser(OPTION_FILE))
        stored = _client_options(option_file) if os.path.exists(option_file) else {}
        secret = unquote_to_bytes(password)
        if not has_password:
            secret = os.fsencode(os.getenv("MYSQL_PWD", ""))
        secret = secret or os.fsencode(stored.get("password", ""))
        if not any(name.startswith("ssl_") for name in settings):
            settings |= _settings({name: stored[name] for name in FILES[:3] if name in stored})
        host = parts.hostname or stored.get("host") or "localhost"
        if host == "localhost" and not port and stored.get("socket"):  # as in the mysql client
            settings.setdefault("unix_socket", stored["socket"])
        if not port and stored.get("port", "").isdecimal():
            port = int(stored["port"])
        tls = _tls(settings, host)
        pymysql = require("pymysql", "reading from a server")
        self.connect: Callable[[], Any] = lambda: pymysql.connect(
            user=unquote(user) or stored.get("user"),
            password=secret,
            read_timeout=SILENT_SECONDS,
            autocommit=True,
            program_name="binsearch",
            host=host,
            port=port,
            unix_socket=settings.get("unix_socket"),
            **tls,
        )
