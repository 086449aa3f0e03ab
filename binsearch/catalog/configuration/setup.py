"""The settings that hold for one opener at one moment."""

from collections.abc import Mapping
from typing import NamedTuple

from ..backends.redis_catalog import RedisStore
from ..model.layers import Layers
from ..model.settings import Levels, Settings, have_changed, new_id
from ..model.store import Store
from .locating import Location


class Policy(NamedTuple):
    """Times are in nanoseconds."""

    levels: Levels
    grace: int
    lease: int


class Setup(NamedTuple):
    home: str  # empty where the catalog's folders are not at hand
    layers: Layers
    store: Store
    policy: Policy
    stored: Settings | None
    is_new: bool  # as in Location
    in_redis: Settings | None = None  # the copy that Redis had
    texts: Mapping[str, bytes | None] = {}  # of the settings files that it was made from

    @property
    def location(self) -> Location:
        return Location(self.home, self.layers, self.stored, self.is_new)

    @property
    def redis(self) -> RedisStore | None:
        return self.store if isinstance(self.store, RedisStore) else None

    @property
    def address(self) -> str | None:
        return self.redis.address if self.redis else None

    @property
    def is_confirmed(self) -> bool:
        return bool(self.stored and self.stored.is_confirmed and not self.is_new)

    @property
    def folders(self) -> dict[str, str]:
        """Each layer's by name, and the home with no name."""
        return {"": self.home, **self.layers.roots} if self.home else {}

    def is_outdated(self) -> bool:
        """With no folder to look in, this goes by what Redis sent with the last read."""
        if self.redis and not self.texts:
            return self.redis.settings != self.in_redis
        return have_changed(self.texts)

    def as_settings(self, is_confirmed: bool) -> Settings:
        stored, (levels, grace, _) = self.stored, self.policy
        is_same_index = stored and self.in_redis and self.in_redis.index_id == stored.index_id
        return Settings(
            stored.id if stored else new_id(),
            self.home,
            self.layers,
            self.address,
            stored.index_id if stored and is_same_index else new_id(),
            levels,
            grace,
            is_confirmed,
            {**self.folders, **(stored.first_folders if stored else {})},
        )
