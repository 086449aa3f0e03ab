"""Read and search MySQL and MariaDB binlogs, with no server."""

from ._log import Binlog, open
from .decode.records import Change, Event, JsonEdits, Position

__all__ = ["Binlog", "Change", "Event", "JsonEdits", "Position", "open"]
