"""Requests to object stores and web servers. obstore makes them, with its retries and timeouts."""

import base64
import hashlib
import os
import re
import threading
from collections.abc import Buffer, Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, BinaryIO, NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit

from .._runtime.extras import require
from .._runtime.messages import printable
from ..errors import (
    AccessDeniedError,
    ArgumentError,
    Error,
    NoFilesError,
    RangeError,
    ServerError,
)
from .blob import Version
from .urls import PUBLIC_OPTIONS, Url, bare_name

CLIENT_OPTIONS = {"allow_http", "allow_invalid_certificates", "root_certificate", "user_agent"}
CLIENT_OPTIONS |= {"timeout", "connect_timeout", "read_timeout", "default_headers"}
CLIENT_OPTIONS |= {"proxy_url", "proxy_ca_certificate", "proxy_excludes"}
VARIABLES = {"s": "AWS_", "g": "GOOGLE_", "a": "AZURE_"}  # by the scheme's first letter
ENDPOINTS = ("endpoint_url_s3", "endpoint_url", "endpoint")
SIGNATURE = re.compile(r"(?i)x-amz-.*|x-goog-.*|awsaccesskeyid|signature|expires|sig|s[etp]|token")
SENT_IN_HEADERS = re.compile(r"(?i)(access_key(_id)?|account_key|token|region)$")
MOST_PUT_BYTES = 5 * 10**9  # in one request
PART_BYTES, MOST_PARTS, PARTS_AT_ONCE = 8 << 20, 9000, 4
SLOWEST_UPLOAD = 100_000  # bytes a second

_lock = threading.Lock()
_process: int | None = None  # in which obstore started its threads


class Description(NamedTuple):
    """`tag` stands for the ETag, or else the time. It is 0 where the server gives neither."""

    size: int
    tag: int
    modified: float

    @classmethod
    def of(cls, meta: Mapping[str, Any]) -> Description:
        modified, etag = meta["last_modified"].timestamp(), (meta["e_tag"] or "").strip('"')
        return cls(meta["size"], _digest(etag) if etag else int(modified * 10**9), modified)


def _digest(text: str) -> int:
    return int.from_bytes(hashlib.sha256(text.encode(errors="replace")).digest()[:8]) >> 1


def _failure(url: Url, error: BaseException) -> Error:
    """obstore's own message may quote a signed URL, or a reply that holds a key."""
    text, name = str(error), printable(url)
    status = re.search(r"status code: (\d+)([\w ]*)", text)
    code = re.search(r"<Code>(\w+)</Code>", text)
    cause = f"{status[1]}{status[2]}" + (f", {code[1]}" if code else "") if status else ""
    if cause.endswith("NoSuchBucket"):
        return NoFilesError(f"the bucket of {name} does not exist ({cause})")
    if cause.endswith(("SignatureDoesNotMatch", "InvalidAccessKeyId")):
        return AccessDeniedError(f"access to {name} is denied ({cause}); check the keys")
    if isinstance(error, FileNotFoundError) or cause.startswith("404"):
        return NoFilesError(f"{name} does not exist ({cause or 'not found'})")
    if cause.startswith(("401", "403")):
        hint = "AWS_SKIP_SIGNATURE=true or " * url.startswith("s3") + "the credentials"
        hint = "whether its link has expired" if url.is_web else f"whether it needs {hint}"
        return AccessDeniedError(f"access to {name} is denied ({cause}); check {hint}")
    if cause.startswith("416") or (
        re.search("(?i)range|partial|suffix", text.partition("\n")[0]) and not cause
    ):
        return RangeError(
            f"the server of {name} ignores Range requests, or answers them wrongly, so the file "
            "cannot be searched in place; download it"
        )
    if re.search("kind: (Interrupted|Body|Decode)", text) and "TimedOut" not in text:
        return ServerError(f"{name}: the server's reply was cut short; try again")
    if "kind: Timeout" in text or "TimedOut" in text:
        return ServerError(f"{name}: the request timed out")
    inner = re.findall(r'message: "([^"]*)"|(InvalidCertificate)', text)
    reason = cause or "".join(inner[-1] if inner else text.partition("\n")[0])
    reason = re.sub(r"\w+://\S*", "the URL", reason)
    for option, value in url.options.values.items():
        if bare_name(option) not in PUBLIC_OPTIONS and isinstance(value, str) and value:
            reason = reason.replace(value, "...")
    is_ours = isinstance(error, (ValueError, TypeError)) or "onfig" in text.partition("\n")[0]
    return (ArgumentError if is_ours else ServerError)(f"{name}: {printable(reason)[:300]}")


def _attempt[Result](url: Url, work: Callable[[], Result]) -> Result:
    global _process
    if (_process := _process or os.getpid()) != os.getpid():
        raise ArgumentError(
            f"{printable(url)} cannot be reached from a process that was forked after its parent "
            "used a URL; start processes with spawn or forkserver"
        )
    try:
        return work()
    except Error, MemoryError:
        raise
    except BaseException as error:
        if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
            raise
        failure = _failure(url, error)
    raise failure  # from here, so that obstore's error is not chained to it


class _Settings(NamedTuple):
    address: str
    config: dict[str, Any]
    client: dict[str, Any]
    variables: list[tuple[str, str]]  # which obstore reads by itself

    def __hash__(self) -> int:
        return hash(self.address)


@lru_cache(32)
def _store(settings: _Settings) -> Any:
    """Making one reads the system's certificates, and it keeps its connections."""
    store, config = require("obstore.store", "reading a URL"), dict(settings.config)
    retries = {"max_retries": int(config.pop("max_retries"))} if "max_retries" in config else None
    shared = {"client_options": settings.client, "retry_config": retries}
    if settings.address.startswith("http"):
        return store.HTTPStore.from_url(settings.address, **shared)
    return store.from_url(settings.address, config=config, **shared)


def _check_patience(config: Mapping[str, Any], client: Mapping[str, Any]) -> None:
    """obstore's errors for these name no option."""
    if not str(config.get("max_retries", 0)).isdecimal():
        raise ArgumentError("max_retries must be a whole number, from 0 up")
    for name, value in client.items():
        if name.endswith("timeout") and isinstance(value, (int, float)):
            raise ArgumentError(f"{name} needs a unit, as in '{value}s'")


class Object:
    """A URL, and the client that reaches it."""

    def __init__(self, url: Url, **client: Any) -> None:
        self.url, self._obstore = url.at(url.key), require("obstore", f"reading {printable(url)}")
        config = dict(url.options.values)
        for name in [name for name in config if bare_name(name) in CLIENT_OPTIONS]:
            client[bare_name(name)] = config.pop(name)
        _check_patience(config, client)
        settings = self._on_web(config, client) if url.is_web else self._in_store(config, client)
        with _lock:
            self._store = _attempt(url, lambda: _store(settings))

    def _in_store(self, config: dict[str, Any], client: dict[str, Any]) -> _Settings:
        url, prefix = self.url, VARIABLES[self.url[0]]
        variables = [(name, os.environ[name]) for name in os.environ if name.startswith(prefix)]
        for name, value in [*config.items(), *variables]:
            if SENT_IN_HEADERS.search(name) and not str(value).isprintable():
                raise ArgumentError(f"{name} holds a line end or another control character")
        known = [{bare_name(n.lower()): v for n, v in each} for each in (config.items(), variables)]
        endpoint = next((str(own[n]) for own in known for n in ENDPOINTS if own.get(n)), "")
        if endpoint and not re.fullmatch(r"https?://[^@\s]+", endpoint):
            raise ArgumentError(
                "the store's endpoint must be like https://HOST or http://HOST:PORT"
            )
        if endpoint.startswith("http:"):
            client.setdefault("allow_http", True)
        account = known[0].get("account_name") or known[1].get("account_name")
        self._key, self._place = url.key, f"{endpoint.rstrip('/')} {account} {url.root}"
        return _Settings(url.root, config, client, variables)

    def _on_web(self, config: dict[str, Any], client: dict[str, Any]) -> _Settings:
        url = self.url
        parts = urlsplit(url.options.address or url)
        client.setdefault("allow_http", url.startswith("http:"))
        if parts.username is not None:
            login = unquote(f"{parts.username}:{parts.password or ''}").encode()
            header = {"Authorization": f"Basic {base64.b64encode(login).decode()}"}
            client["default_headers"] = {**client.get("default_headers", {}), **header}
        query = [pair for pair in parse_qsl(parts.query, True) if not SIGNATURE.fullmatch(pair[0])]
        self._place = f"{url.root} {query}"
        # obstore encodes a key in its own way, so any other path is the store's whole address.
        is_plain = not parts.query and re.fullmatch(r"(\w[\w.=-]*/)*\w[\w.=-]*", url.key, re.ASCII)
        self._key = url.key if is_plain else ""
        address = url.root if is_plain else f"{url}?{parts.query}".removesuffix("?")
        return _Settings(address, config, client, [])

    def _call(self, function: str, *arguments: Any, then: Any = None, **options: Any) -> Any:
        def call() -> Any:
            result = getattr(self._obstore, function)(self._store, *arguments, **options)
            return then(result) if then else result

        return _attempt(self.url, call)

    def version(self, description: Description) -> Version:
        return Version(_digest(self._place), _digest(self.url.key), *description[:2], 0)

    def get(self, part: Any = None) -> tuple[Description, int, Buffer]:
        """`part` is a range as obstore takes it. Also gives where the bytes start."""

        def received(reply: Any) -> tuple[Description, int, Buffer]:
            description, (start, stop) = Description.of(reply.meta), reply.range
            if len(data := reply.bytes()) != stop - start:
                raise ServerError(f"{printable(self.url)}: the server's reply was cut short")
            return description, start, data

        options = {} if part is None else {"range": part}
        return self._call("get", self._key, options=options, then=received)  # type: ignore[no-any-return]

    def describe(self) -> Description:
        """A signed link allows no HEAD, so there it begins a GET."""
        options = {"head": not self.url.is_web}
        return Description.of(self._call("get", self._key, options=options).meta)

    def download(self, file: BinaryIO, progress: Callable[[int, int], object]) -> None:
        reply = self._call("get", self._key)
        size, parts, done = reply.meta["size"], iter(reply.stream(PART_BYTES)), 0
        while (part := _attempt(self.url, lambda: next(parts, None))) is not None:
            progress(done := done + file.write(part), size)

    def put(self, data: Buffer) -> None:
        """One request stores all or nothing. Parts that a kill leaves behind would stay, unseen."""
        size = memoryview(data).nbytes
        patient = Object(self.url, timeout=f"{30 << (size // (30 * SLOWEST_UPLOAD)).bit_length()}s")
        patient._call("put", self._key, data, use_multipart=False)

    def put_in_parts(self, parts: Iterator[Buffer], size: int) -> None:
        part_bytes = max(PART_BYTES, size // MOST_PARTS)
        self._call("put", self._key, parts, chunk_size=part_bytes, max_concurrency=PARTS_AT_ONCE)

    def delete(self, keys: Sequence[str]) -> None:
        """Of the same bucket. Some stores stop at one that is missing."""
        try:
            self._call("delete", list(keys))
        except NoFilesError:
            for key in keys if len(keys) > 1 else ():
                self.delete([key])

    def listing(
        self, after: str | None = None, batch: int = 1000
    ) -> Iterator[tuple[str, Description]]:
        """The keys below this one, at any depth."""
        batches = self._call("list", self._key.strip("/") or None, offset=after, chunk_size=batch)
        while metas := _attempt(self.url, lambda: next(batches, None)):
            yield from ((meta["path"], Description.of(meta)) for meta in metas)
