"""Every error derives from Error and from the built-in that matches it."""


class Error(Exception):
    """The base of all errors about a file's contents, a key or a query."""


class FormatError(Error, ValueError):
    """A file is damaged, or is not what the arguments say it is."""


class NotSortedError(Error, ValueError):
    """The key is in no order. `row` is the first row that breaks it."""

    def __init__(self, message: str, row: int = 0) -> None:
        super().__init__(message)
        self.row = row


class OverlapError(NotSortedError):
    """Two shards, or two ranges, overlap."""


class FileChangedError(Error, OSError):
    """A file was cut short or rewritten, or an object replaced, while it was open."""


class NoFilesError(Error, FileNotFoundError):
    """A folder, pattern or list holds no files, or a URL names no object."""


class AccessDeniedError(Error, PermissionError):
    """A store or a web server refuses the credentials, or their lack."""


class ArgumentError(Error, ValueError):
    """An argument has a value that cannot be used, or the table is closed."""


class KeyTypeError(Error, TypeError):
    """A key cannot be compared with its column, or a type has no order."""


class KeyRangeError(Error, OverflowError):
    """A key does not fit the width that a classic function names, or a sum its type."""


class TooLargeError(Error, MemoryError):
    """A result would not fit in memory."""


class RowError(Error, IndexError):
    """A row is missing or past the end."""


class _PlainKeyError(Error, KeyError):
    def __str__(self) -> str:  # KeyError would put the message in quotes
        return Exception.__str__(self)


class MissingKeyError(_PlainKeyError):
    """`lookup` met a key that the table lacks, and has no default."""


class ColumnError(_PlainKeyError, ValueError):
    """No column, or more than one, has that name."""


class MissingExtraError(Error, ImportError):
    """The work needs a package that is not installed."""


class ConflictError(Error, RuntimeError):
    """Another worker or commit came first, so nothing was changed."""


class ServerError(Error, ConnectionError):
    """A server cannot be reached, or refused a call."""


class UnknownOutcomeError(ServerError):
    """The server was lost during a commit, which may or may not have been stored."""


class RangeError(ServerError):
    """A server does not give the range of bytes that it was asked for."""


class StaleIndex(Error):
    """Internal: the data contradicts its index, so the order has to be proved again."""


class Unsupported(Error):
    """Internal: the core cannot decode these sound bytes, so a library has to."""
