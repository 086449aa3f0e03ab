"""Read and search MySQL and MariaDB binlogs, in files or on a server."""

import sys

from ._log import Binlog, open
from .decode.records import Change, Event, JsonEdits, Position

__all__ = ["Binlog", "Change", "Event", "JsonEdits", "Position", "open"]

sys.modules[f"{__name__}._records"] = sys.modules[__name__]  # as older pickles name it
