"""What a caller may say about a text file."""

from collections.abc import Sequence
from typing import NamedTuple


class TextOptions(NamedTuple):
    names: Sequence[str] | None = None
    delimiter: str | None = None
    quote: str | None = None
    header: bool | None = None
    skip: int | None = None
    encoding: str | None = None
    date_format: str | None = None
    decimal: str | None = None
    null: str | Sequence[str] | None = None

    @property
    def given_names(self) -> list[str]:
        return [self.names] if isinstance(self.names, str) else list(self.names or ())

    @property
    def null_texts(self) -> list[str]:
        if isinstance(self.null, (list, tuple, set)):
            return list(map(str, self.null))
        return [] if self.null is None else [str(self.null)]
