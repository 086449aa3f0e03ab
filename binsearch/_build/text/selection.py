"""Which columns to convert, and which of the results to write."""

from collections.abc import Mapping, Sequence

from ..._runtime.messages import option
from ...errors import ArgumentError, ColumnError
from ..options import Wanted
from .values import names_of


class Selection:
    """An input's column gives one column, or two if it holds networks."""

    def __init__(
        self, names: Sequence[str], types: Mapping[str, str], wanted: Wanted, label: str
    ) -> None:
        for name in types:
            if name not in names:
                raise ColumnError(f"{label} has no column {name!r}; its columns are {list(names)}")
        results = [
            (own, at, which)
            for at, name in enumerate(names)
            for which, own in enumerate(names_of(name, types.get(name)))
        ]
        for name, at, which in results:
            if which and name in names:
                raise ArgumentError(
                    f"{label} has a column {name!r}, which the networks of {names[at]!r} need for "
                    f"their ends; rename it with {option('names')}"
                )
        places = wanted.places([name for name, _, _ in results], label)
        # For each column to write: the input's column, and which of that one's results it is.
        self.written = [results[place][1:] for place in places]
        self.read = sorted({at for at, _ in self.written})
        self.types = {names[at]: types[names[at]] for at in self.read if names[at] in types}
