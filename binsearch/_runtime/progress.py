"""A progress bar that appears only for long work, and only where someone can see it."""

import sys
import time
import warnings
from typing import Any, Self

QUIET_SECONDS = 0.7


class Progress:
    def __init__(self, description: str, unit: str = "rows") -> None:
        self._description = description
        self._unit = unit
        self._started = time.monotonic()
        self._bar: Any = None

    def __call__(self, done: int, total: int | None) -> None:
        if self._bar is None:
            watched = "ipykernel" in sys.modules or (sys.stderr and sys.stderr.isatty())
            if not watched or time.monotonic() - self._started < QUIET_SECONDS:
                return
            with warnings.catch_warnings(action="ignore"):  # a notebook may lack widgets
                from tqdm.auto import tqdm
            self._bar = tqdm(
                desc=self._description,
                total=total,
                initial=done,
                unit=f" {self._unit}",
                unit_scale=True,
                leave=False,
            )
        self._bar.update(done - self._bar.n)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar is not None:
            self._bar.close()
