"""The connection to Redis: its address, resending, and errors that hold no password."""

__lazy_modules__ = ["hashlib"]

import hashlib
import time
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

from ..._runtime.extras import require
from ..._runtime.messages import option, printable
from ...errors import ArgumentError, ServerError, UnknownOutcomeError

DEFAULTS = {"socket_timeout": "30", "socket_connect_timeout": "5", "protocol": "2"}
TLS_DEFAULTS = {"ssl_cert_reqs": "required", "ssl_check_hostname": "true"}
OWN_OPTIONS = {"prefix": "binsearch", "retry_seconds": "10"}
PASSED_OPTIONS = {*DEFAULTS, "db", "username", "password", "client_name", "socket_keepalive"}
TLS_OPTIONS = {*TLS_DEFAULTS, "ssl_ca_certs", "ssl_ca_path", "ssl_certfile", "ssl_keyfile"}
NOT_DURABLE = "NOT_DURABLE"


@cache
def _digest(script: str) -> str:
    return hashlib.sha1(script.encode()).hexdigest()


def _ask(connection: Any, *words: Any) -> Any:
    connection.send_command(*words)
    return connection.read_response()


def is_url(text: object) -> bool:
    return isinstance(text, str) and text.lower().startswith(("redis://", "rediss://"))


class Server:
    def __init__(self, url: str, durable: bool = False) -> None:
        self._redis = require("redis", "a Redis index")
        self.durable = self._can_wait = durable
        problem = self._configure(url)
        if problem:  # raised here, so that no exception that quotes the URL is chained to it
            raise ArgumentError(
                f"the Redis URL {problem}; write redis://USER:PASSWORD@HOST:PORT/DB, or rediss:// "
                "for TLS, with marks such as / # ? @ in the password percent-encoded"
            )

    def _configure(self, url: str) -> str | None:
        try:
            if not is_url(url):
                return "has another scheme (for a JSON index, give no URL)"
            parts = urlsplit(url)
            is_tls = parts.scheme == "rediss"
            options = DEFAULTS | (TLS_DEFAULTS if is_tls else {}) | dict(parse_qsl(parts.query))
            own = {name: options.pop(name, default) for name, default in OWN_OPTIONS.items()}
            database = parts.path.strip("/") or options.get("db", "0")
            if "@" in parts.query + parts.fragment or not database.isdigit() or not parts.hostname:
                return "is malformed"
            if options.keys() - PASSED_OPTIONS - (TLS_OPTIONS if is_tls else set()):
                return "has an option that is unknown, or that needs TLS"
            self.prefix, self._retry_seconds = own["prefix"], float(own["retry_seconds"])
            place = f"{parts.hostname}:{parts.port or 6379}/{database}"
            place += "" if self.prefix == OWN_OPTIONS["prefix"] else f"?prefix={self.prefix}"
            self.label = printable(f"{parts.scheme}://{place}")
            public = {k: v for k, v in parse_qsl(parts.query) if k in TLS_OPTIONS}
            public |= {} if self.prefix == OWN_OPTIONS["prefix"] else {"prefix": self.prefix}
            host = f"[{parts.hostname}]" if ":" in parts.hostname else parts.hostname
            query = f"?{urlencode(public)}" if public else ""
            # What a catalog may store: no user and no password.
            self.address = f"{parts.scheme}://{host}:{parts.port or 6379}/{database}{query}"
            address = parts._replace(query=urlencode(options)).geturl()
            self._pool: Any = self._redis.ConnectionPool.from_url(address)
        except ValueError:
            return "is malformed"
        return None

    def _is_passing(self, error: Exception) -> bool:
        errors = self._redis.exceptions
        is_refusal = isinstance(error, (errors.AuthenticationError, errors.AuthorizationError))
        if is_refusal or "certificate" in str(error).lower():
            return False
        is_lost = isinstance(error, (errors.ConnectionError, errors.TimeoutError))
        return is_lost or str(error).startswith("BUSY")

    def _attempts(self, talk: Callable[[Any], Any], writes: bool) -> Any:
        """A write carries its id, so sending it again is harmless."""
        deadline, pause, may_be_stored = None, 0.005, False
        while True:
            connection = None
            try:
                connection = self._pool.get_connection()
                return talk(connection)
            except self._redis.RedisError as error:
                is_passing = self._is_passing(error)
                may_be_stored |= writes and is_passing and connection is not None
                deadline = deadline or time.monotonic() + self._retry_seconds
                reason = printable(str(error))
            except BaseException:
                if connection:
                    connection.disconnect()  # a reply may still be on its way
                raise
            finally:
                if connection:
                    self._pool.release(connection)
            if not is_passing or time.monotonic() > deadline:
                raise self._failure(reason, may_be_stored)
            time.sleep(pause)
            pause = min(2 * pause, 0.25)

    def _failure(self, reason: str, may_be_stored: bool) -> Exception:
        if may_be_stored:
            return UnknownOutcomeError(
                f"{self.label} was lost during a commit ({reason}), so its outcome is unknown: "
                "it was stored whole or not at all. Look, once the server is back"
            )
        if NOT_DURABLE in reason:
            cause = reason.partition(NOT_DURABLE)[2].strip()
            return ArgumentError(
                f"{self.label} could lose this write, as {cause}; fix that, or pass "
                f"{option('durable', False)}"
            )
        if "authentication" in reason.lower():
            reason += f" Give the URL with its user and password in {option('index')}"
        return ServerError(f"{self.label}: {reason}")

    def command(self, *words: Any) -> Any:
        return self._attempts(lambda connection: _ask(connection, *words), writes=False)

    def run(self, script: str, keys: Sequence[str], values: Sequence[Any], writes: bool) -> Any:
        def talk(connection: Any) -> Any:
            try:
                reply = _ask(connection, "EVALSHA", _digest(script), len(keys), *keys, *values)
            except self._redis.exceptions.NoScriptError:
                reply = _ask(connection, "EVAL", script, len(keys), *keys, *values)
            if writes and reply and self._can_wait:
                self._wait_for_disk(connection)
            return reply

        return self._attempts(talk, writes)

    def _wait_for_disk(self, connection: Any) -> None:
        try:
            _ask(connection, "WAITAOF", 1, 0, 0)
        except self._redis.ResponseError as error:
            if "unknown command" not in str(error):
                raise UnknownOutcomeError(
                    f"{self.label} took a commit, but whether it is on disk is unknown: {error}"
                ) from None
            self._can_wait = False  # before Redis 7.2

    def close(self) -> None:
        self._pool.disconnect()
