"""Which changes a caller wants, beside their table and range."""

import hashlib
from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any, NamedTuple, Self, TypedDict, get_args

from ..._runtime.messages import option
from ...errors import ArgumentError, KeyTypeError
from ..decode.gtids import GtidSet
from ..decode.records import MarkerOp

OPERATIONS = ("insert", "update", "delete")
EVERY_OP = (*OPERATIONS, *get_args(MarkerOp))


class FilterOptions(TypedDict, total=False):
    ops: str | Iterable[str] | None
    where: Mapping[str, Any] | None
    gtids: str | Iterable[str] | None
    thread_id: int | Iterable[int] | None


def _listed(value: Any, name: str, kind: type[Any]) -> list[Any]:
    items = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    if not items or not all(isinstance(item, kind) for item in items):
        wanted = "texts" if kind is str else "numbers"
        raise ArgumentError(f"{option(name)} takes one or more {wanted}, not {value!r:.80}")
    return items


class Filters(NamedTuple):
    ops: tuple[str, ...] = EVERY_OP
    where: Mapping[str, Any] = {}
    gtids: GtidSet | None = None
    threads: list[int] | None = None

    @classmethod
    def of(cls, options: FilterOptions) -> Self:
        for name in options.keys() - FilterOptions.__annotations__.keys():
            known = ", ".join(FilterOptions.__annotations__)
            raise KeyTypeError(f"{name!r} is no argument here; the filters are {known}")
        ops, where, gtids, threads = map(options.get, FilterOptions.__annotations__)
        ops = EVERY_OP if ops is None else tuple(_listed(ops, "ops", str))
        for op in set(ops) - set(EVERY_OP):
            raise ArgumentError(f"{op!r} is no op; they are {', '.join(EVERY_OP)}")
        if not isinstance(where := {} if where is None else where, Mapping):
            raise ArgumentError(f"where must be a dict such as {{'id': 7}}, not {where!r:.80}")
        named = None if gtids is None else ",".join(_listed(gtids, "gtids", str))
        if named is not None and not named.strip(", "):
            raise ArgumentError(f"{option('gtids')} is empty")
        return cls(
            ops,
            where,
            None if named is None else GtidSet.parse(named),
            None if threads is None else _listed(threads, "thread_id", Integral),
        )

    @property
    def digest(self) -> str:
        """Tells these filters from others, and shows none of their values. Empty for none."""
        where = sorted((str(name), value is None, str(value)) for name, value in self.where.items())
        threads = sorted(map(int, self.threads or ()))
        spelled = [sorted(set(EVERY_OP) - set(self.ops)), where, str(self.gtids or ""), threads]
        return hashlib.sha256(repr(spelled).encode()).hexdigest()[:16] if any(spelled) else ""

    @property
    def picks_rows(self) -> bool:
        return bool(self.where) or not set(self.ops).issuperset(OPERATIONS)

    @property
    def operations(self) -> int:
        """As the core takes them."""
        return sum(1 << at for at, op in enumerate(OPERATIONS) if op in self.ops)
