"""URLs of remote files. Their text holds no secret, so it may be stored and printed."""

import os
from collections.abc import Mapping
from typing import Any, Self
from weakref import WeakValueDictionary

from .._runtime.messages import is_url, printable
from ..errors import ArgumentError

WEB_SCHEMES = ("http", "https")
SCHEMES = ("s3", "s3a", "gs", "az", "abfs", "abfss", *WEB_SCHEMES)
# Any other option may be a secret.
PUBLIC_OPTIONS = {"endpoint", "endpoint_url", "region", "default_region", "account_name"}
PUBLIC_OPTIONS |= {"skip_signature", "virtual_hosted_style_request", "request_payer"}
PUBLIC_OPTIONS |= {"allow_http", "timeout", "connect_timeout", "read_timeout", "max_retries"}

_live: WeakValueDictionary[bytes, StorageOptions] = WeakValueDictionary()


def bare_name(name: str) -> str:
    """An option's name without its store's, as in aws_region."""
    for store in ("aws_", "google_", "azure_storage_", "azure_"):
        name = name.removeprefix(store)
    return name


class StorageOptions:
    """`address` is a web URL as it was given. In another process, a pickle has no secrets."""

    def __init__(self, values: Mapping[str, Any] | None = None, address: str = "") -> None:
        if not isinstance(values or {}, Mapping) or not all(type(n) is str for n in values or ()):
            raise ArgumentError("storage_options must be a dict, such as {'region': 'eu-west-1'}")
        self.values = {n.lower(): value for n, value in (values or {}).items() if value is not None}
        self.address, self._token = address, os.urandom(8)
        _live[self._token] = self

    def __reduce__(self) -> tuple[Any, ...]:
        public = {
            name: value
            for name, value in self.values.items()
            if bare_name(name) in PUBLIC_OPTIONS and "@" not in str(value)
        }
        return restore_options, (self._token, public)


def restore_options(token: bytes, public: Mapping[str, Any]) -> StorageOptions:
    """Pickles name this function."""
    return _live.get(token) or StorageOptions(public)


NO_OPTIONS = StorageOptions()


def is_remote(source: object) -> bool:
    return is_url(source) and str(source).partition(":")[0].lower() in SCHEMES


class Url(str):
    """`root` is the bucket or the server. In a store, the `key` is not percent-encoded."""

    root: str
    key: str
    is_web: bool
    options: StorageOptions
    opened: Any = None  # its blob, if one was made to learn that it is no prefix

    def __new__(cls, text: str, options: StorageOptions = NO_OPTIONS) -> Self:
        scheme, _, rest = text.partition("://")
        scheme = scheme.lower()
        if scheme in WEB_SCHEMES:
            public = rest.partition("#")[0].partition("?")[0]
            host, _, key = public.partition("/")
            if "@" in rest and not _is_plain_host(host := host.rpartition("@")[2]):
                raise ArgumentError("percent-encode marks such as / # ? in a URL's password")
            if "@" in rest or "?" in rest:
                options = StorageOptions(options.values, text)
        else:
            host, _, key = rest.partition("/")
            has_user = ":" in host or ("@" in host and not scheme.startswith("abfs"))
            if has_user or "=" in rest.partition("?")[2].partition("/")[0]:
                raise ArgumentError(
                    f"a {scheme}:// URL holds only the bucket and the path; credentials and "
                    "settings go in environment variables, or in storage_options="
                )
        if not host:
            raise ArgumentError(f"the {scheme}:// URL names no bucket or server")
        self = super().__new__(cls, f"{scheme}://{host}/{key}")
        self.root, self.key, self.options = f"{scheme}://{host}", key, options
        self.is_web = scheme in WEB_SCHEMES
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return Url, (str(self), self.options)

    def at(self, key: str) -> Url:
        """Another key of the same bucket."""
        return Url(f"{self.root}/{key}", self.options)


def joined(folder: str, path: str) -> str:
    """`path` is relative, with slashes. A Url gives a Url."""
    if isinstance(folder, Url):
        return folder.at(f"{folder.key.rstrip('/')}/{path}".lstrip("/"))
    return f"{folder.rstrip(os.sep)}{os.sep}{path.replace('/', os.sep)}"


def _is_plain_host(host: str) -> bool:
    """A password with a slash in it leaves its first part where the port would be."""
    port = host.rpartition("]")[2].partition(":")[2]
    return ":" not in host.rpartition("]")[2] or port.isdigit()


def located(source: Any, options: StorageOptions | Mapping[str, Any] | None = None) -> Any:
    """A source or a list of them, in which each URL is a Url with these options."""
    if options is not None and not isinstance(options, StorageOptions):
        options = StorageOptions(options)
    if hasattr(source, "__next__") and not any(
        hasattr(source, name) for name in ("read", "__arrow_c_stream__")
    ):
        source = list(source)  # as Path.glob gives
    if isinstance(source, (list, tuple)):
        has_urls = source and not isinstance(source[0], (int, float)) and any(map(is_url, source))
        return [located(each, options) for each in source] if has_urls else source
    if isinstance(source, Url) or not is_url(source):
        return source
    if is_remote(source):
        return Url(source, options or NO_OPTIONS)
    if source.startswith("file://"):
        return source.removeprefix("file://")
    if os.path.lexists(source):
        return source
    raise ArgumentError(
        f"binsearch reads no {printable(source.partition(':')[0])}:// URL; it takes "
        + ", ".join(f"{scheme}://" for scheme in ("s3", "gs", "az", *WEB_SCHEMES))
    )
