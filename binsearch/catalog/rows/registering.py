"""register: adopts files where they lie, in one commit."""

import hashlib
import os
from typing import Any

from ..._dataset.folder_columns import folder_values
from ..._runtime.messages import printable
from ..._runtime.parallel import in_order
from ..._runtime.progress import Progress
from ..._storage.blob import is_path
from ..._storage.bulk import stamps_of
from ..._storage.listing import is_shards, list_shards
from ..._storage.table_folders import refuse_table_folders
from ..._storage.urls import Url, located
from ...errors import ArgumentError, ConflictError, FileChangedError, NoFilesError
from ..index.table_index import WATCHED, TableIndex
from ..model.bounds import changed_among
from ..model.layers import Places
from ..model.names import folder_at, folder_of
from ..model.records import Entry
from ..model.store import Draft, Selection
from . import table_schema
from .appending import Addition
from .data_files import Listed, opened, schema_of
from .measuring import Measure
from .writing import REMOTE_WRITERS


def _real_path(path: str) -> str:
    """An entry names the file itself, and takes its folders' columns from there."""
    if isinstance(path, Url):
        if path.options.address:
            raise ArgumentError(
                f"{printable(path)} is given with a password or a query, which a catalog does not "
                "store; register its s3://, gs:// or az:// URL, or append it"
            )
        return path.at(path.key)
    real = os.path.realpath(path)
    if lost := dict(folder_values(path).items() - folder_values(real).items()):
        raise ArgumentError(
            f"{printable(path)} is a link to {printable(real)}, whose folders do not give {lost}; "
            "append the folder instead, or register the real path to do without"
        )
    return real


def _files_of(paths: Any) -> list[str]:
    found = []
    for path in [paths] if is_path(paths) else list(paths):
        if not is_path(path):
            raise ArgumentError(f"register takes paths, not {type(path).__name__}")
        if is_shards(path):
            found += list_shards(path, most=None)[0]
        elif isinstance(path, Url) or os.path.isfile(path):
            found.append(os.fsdecode(path))
        else:
            raise NoFilesError(f"there is no file {printable(os.fsdecode(path))}")
    if len(found) > 1:  # as a shell makes of a pattern
        refuse_table_folders(found)
    return list(dict.fromkeys(map(_real_path, found)))


def _check_unchanged(merged: Entry, places: Places) -> None:
    if changed_among([merged], places) or stamps_of([places.of(merged)])[0, 0] != merged.size_bytes:
        raise FileChangedError(
            f"{merged.source!r} changed after its rows were merged or deleted; append just "
            "the new rows, and move the file away"
        )


def register(
    table: TableIndex, paths: Any, manage: bool, immutable: bool, storage_options: Any
) -> list[Entry]:
    stores = table._configuration.options.stores
    given = paths if is_path(paths) else list(paths)
    sources, places = _files_of(located(given, storage_options or stores.default)), table._places
    urls = [source for source in sources if isinstance(source, Url)]
    stores.by_root |= {url.root: url.options for url in urls if storage_options}
    asked, live = set(sources), dict[str, Entry]()
    taken: set[str] = set()  # their rows are, or were, in the table by other means
    for partition in table._store.read(Selection()).partitions.values():
        for entry in partition.entries.values():
            if entry.source:
                live[entry.source] = entry
            elif places.folders:
                taken.add(places.of(entry))
        for entry, _, by_plan in partition.retired.values() if places.folders else ():
            taken.update([places.of(entry)] * (by_plan or not entry.source))
            if by_plan and entry.source in asked and entry.size_bytes:
                _check_unchanged(entry, places)
        for lease in partition.leases.values() if places.folders else ():
            taken.update([places.at(lease.layer, lease.path)] if lease.path else ())
    files = [Listed(source, (0, 0)) for source in sources if source not in taken]
    addition = Addition(table)
    addition.widen(schema_of(files, addition.schema), "the files")

    def adopt(listed: Listed) -> Entry | None:
        with opened(listed) as file:
            measure, schema = Measure(), table_schema.narrowed(addition.schema, file.names)
            table_schema.field_of(schema, addition.roles.time, file.label, "time")
            table_schema.field_of(schema, addition.roles.key, file.label, "key")
            file.check_folder_values(schema)
            for rows in filter(len, file.batches(schema)):
                table_schema.check_storable(rows, file.suffix, file.label)
                addition.times(rows, file.label)
                measure.add(rows)
        if not measure.rows:
            return None
        first, last = measure.ends[addition.roles.time]
        name = hashlib.sha256(os.fsencode(listed.path)).hexdigest()[:32]
        path = f"{folder_at(first)}/{name}.1.{file.suffix}"
        fields = {"source": str(listed.path), "managed": bool(manage), **measure.fields()}
        mtime = None if immutable else file.blob.version.modified
        return Entry(path, first, last, file.blob.size, source_mtime=mtime, **fields)

    entries = []
    with Progress("Registering", "files") as progress:
        for done, found in enumerate(in_order(adopt, files, REMOTE_WRITERS * bool(urls)), 1):
            entries += [found] if found else []
            progress(done, len(files))
    paths_now = {entry.path for entry in entries}
    former = [live[file.path] for file in files if file.path in live]

    def settle(draft: Draft) -> None:
        if not immutable:
            draft.state[WATCHED] = True
        for entry in former:
            partition = draft.edit((folder_of(entry.path), entry.layer or ""))
            if entry.path not in partition.entries:
                raise ConflictError(f"{entry.source!r} was merged or removed just now; try again")
            if entry.path not in paths_now or entry.layer != places.layers.first:
                partition.do("forget", [entry.path])

    if entries or former:
        addition.commit(entries, (folder_of(entry.path) for entry in former), settle)
    return entries
