"""Origin: files or a server, which give a log as it is now, and what is added to it later."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..._storage.blob import Blob
from ...errors import ServerError
from ..decode.gtids import GtidSet
from ..reader.engine import Engine
from ..reader.files import LogFile


class Place(NamedTuple):
    """How far a reader has come, in a form that another server can also make sense of."""

    file: str
    first_event: str
    gtids: GtidSet | None


class Piece(NamedTuple):
    """The next bytes of a file, or none if it is quiet. They may end within an event."""

    file: str
    head: Blob
    offset: int
    data: bytes
    has_more: bool  # whether it surely ends within a transaction, or more is at hand


class ConnectionLost(ServerError):
    """It may be worth trying again."""


class LogReplaced(Exception):
    """The file is gone, or another has its name."""


class Origin(ABC):
    label: str
    size: int  # when it was opened
    knows_definitions = False

    def __init__(self, dump: str, assume_signed: bool, rows_only: bool) -> None:
        self._dump, self._options = dump, (assume_signed, rows_only)

    def _engine(self, files: Sequence[LogFile], dump: str = "") -> Engine:
        return Engine(files, self._dump or dump, *self._options)

    @abstractmethod
    def as_opened(self, places: Sequence[Place] = ()) -> Engine:
        """The log as it was then. It may leave out files that lie before all of these places."""

    @abstractmethod
    def snapshot(self, places: Sequence[Place] = ()) -> Engine:
        """Likewise, as it is now."""

    @abstractmethod
    def from_now_on(self) -> tuple[Engine, range]:
        """A log that ends at the present, and those of its transactions that are new."""

    @abstractmethod
    def pieces(self, file: LogFile, offset: int) -> Iterator[Piece]:
        """What follows that place, without end."""
