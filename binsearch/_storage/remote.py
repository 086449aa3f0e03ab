"""An object in a store, or a file on a web server, as a blob."""

import time
from collections.abc import Buffer, Sequence
from contextlib import suppress
from itertools import islice

from .._runtime.messages import printable
from .._runtime.parallel import together
from ..errors import FileChangedError, NoFilesError, RangeError, ServerError
from .blob import Version
from .ranged import RangedBlob
from .stores import Description, Object
from .urls import Url

HEAD_BYTES, TAIL_BYTES = 16 << 10, 128 << 10  # which most headers and footers fit
REQUEST_BYTES = 4 << 20
MOST_UNVERSIONED_BYTES = 256 << 20
FRESH_SECONDS = 1  # for which a reply vouches for what is in memory
SETTLED_SECONDS = 5  # a web server's ETag may hold no more than the size and the second


class RemoteBlob(RangedBlob):
    """Every reply must be of the version that the first one had."""

    version: Version
    path: Url
    _whole: memoryview | None = None

    def __init__(self, url: Url) -> None:
        self._object = Object(url)
        self.path, replies = self._object.url, self._ends()
        self._description = described = replies[0][0]
        self.version = self._object.version(described)
        super().__init__(described.size, printable(str(url)))
        self._confirmed = time.monotonic()
        if not described.tag:
            self._load_whole()
            return
        for description, start, data in replies:
            self._confirm(description)
            self._keep(start, data)

    def _ends(self) -> list[tuple[Description, int, Buffer]]:
        """Azure gives no suffix, and an empty object has no range at all."""
        tail, head = {"suffix": TAIL_BYTES}, (0, HEAD_BYTES)
        with suppress(RangeError):
            is_parquet = self._object.url.endswith(".parquet")
            return together(self._object.get, [tail] if is_parquet else [head, tail])
        try:
            return [self._object.get(head)]
        except RangeError:
            if (description := self._object.describe()).size:
                raise
            return [(description, 0, b"")]

    def _load_whole(self) -> None:
        """With no version to compare, only one reply is sure to be of one file."""
        if self.size > MOST_UNVERSIONED_BYTES:
            raise ServerError(
                f"the server of {self.label} sends neither ETag nor Last-Modified, so a change "
                "could not be noticed; download the file"
            )
        self._whole = memoryview(self._object.get()[2])
        self.size = len(self._whole)

    def _confirm(self, description: Description | None) -> None:
        if description is None or description[:2] != self._description[:2]:
            change = "replaced" if description else "deleted"
            raise FileChangedError(f"{self.label} was {change} while it was open; open it again")
        self._confirmed = time.monotonic()

    def _get(self, part: tuple[int, int]) -> Buffer:
        try:
            description, _, data = self._object.get(part)
        except NoFilesError, RangeError:
            self.revalidate()  # it may be gone, or shorter now
            raise
        self._confirm(description)
        return data

    def _receive(self, ranges: Sequence[tuple[int, int]]) -> Sequence[Buffer]:
        if self._whole is not None:
            return [self._whole[start : start + size] for start, size in ranges]
        cuts = [
            [
                (at, min(at + REQUEST_BYTES, start + size))
                for at in range(start, start + size, REQUEST_BYTES)
            ]
            for start, size in ranges
        ]
        replies = iter(together(self._get, [part for own in cuts for part in own]))
        return [b"".join(islice(replies, len(own))) if own[1:] else next(replies) for own in cuts]

    def is_fresh(self) -> bool:
        return self._whole is not None or time.monotonic() - self._confirmed < FRESH_SECONDS

    def revalidate(self) -> None:
        description = None
        with suppress(NoFilesError):
            description = self._object.describe()
        self._confirm(description)

    def shows_next_write(self) -> bool:
        is_settled = time.time() - self._description.modified > SETTLED_SECONDS
        return self._whole is None and (is_settled or not self.path.is_web)
