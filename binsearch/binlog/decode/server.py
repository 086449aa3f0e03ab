"""Which server wrote a log."""

import re
from typing import NamedTuple


class Server(NamedTuple):
    is_mariadb: bool
    version: tuple[int, ...]

    @classmethod
    def named(cls, name: str) -> Server:
        """From a format description's text, such as "10.11.19-MariaDB-log"."""
        return cls("MariaDB" in name, tuple(map(int, re.findall("[0-9]+", name)[:3])))
