"""Binlogs into a catalog, against the changes as the log itself gives them."""

import shutil
from pathlib import Path

import pyarrow as pa
import pytest

import binsearch as bs
from binsearch.cli import main

LOGS = Path(__file__).parents[1] / "binlogs"
ROTATION = sorted((LOGS / "8.0.33-rotation").glob("binlog.0*"))
SCHEMA = "USE shop;" + ";".join(
    text
    for text in (LOGS / "8.0.33-rotation/input.sql").read_text().split(";")
    if "CREATE TABLE" in text
)


def assert_holds(opened, log):
    for name in log.tables():
        expected = pa.table(log.table(name)).drop_columns("_notes")
        found = pa.table(opened.table(*name.split(".", 1)).read())
        in_order = [(column, "ascending") for column in ("_file", "_position", "_row")]
        found = found.sort_by(in_order).select(expected.column_names)
        assert repr(found.to_pylist()) == repr(expected.to_pylist())


@pytest.mark.parametrize(
    "name",
    ["8.4.2-types-metadata-full", "8.0.33-zstd", "8.4.2-clock-gtid-tags", "9.6.0-alter-wide-xa"],
)
def test_each_table_arrives_once(tmp_path, name, monkeypatch):
    monkeypatch.setattr("binsearch.binlog.export.to_catalog.COMMIT_BYTES", 3000)
    opened = bs.catalog.open(tmp_path, merge_levels=[(0, 1 << 30)], durable=False)
    log = bs.binlog.open(LOGS / name, rows_only=True)
    assert log.append_to(opened) == {table: len(log.table(table)) for table in log.tables()}
    assert not any(log.append_to(opened).values())
    for table in log.tables():
        opened.table(*table.split(".", 1)).maintain()
    assert_holds(opened, log)


def test_a_growing_log_and_a_history_in_one_lookup(catalog, tmp_path):
    (tmp_path / "logs").mkdir()
    for path in ROTATION:
        for size in path.stat().st_size // 2, None:
            (tmp_path / "logs" / path.name).write_bytes(path.read_bytes()[:size])
            bs.binlog.open(tmp_path / "logs").append_to(catalog())
    log = bs.binlog.open(ROTATION)
    assert_holds(catalog(), log)
    found = catalog().table("shop", "accounts").lookup("id", 1)
    balances = [b for op, b in zip(found["_op"], found["balance"]) if op != "update_old"]
    assert balances == [change.new["balance"] for change in log.history("shop.accounts", {"id": 1})]


def test_files_one_at_a_time_old_files_gaps_and_another_log(tmp_path):
    def export(files, **options):
        return bs.binlog.open(files, schema=SCHEMA).append_to(opened, **options)

    opened = bs.catalog.open(tmp_path / "lake")
    for path in ROTATION[:3]:
        export(path)
    assert not any(export(ROTATION[:2]).values())
    with pytest.raises(ValueError, match="would be lost"):
        export(ROTATION[4:])
    assert_holds(opened, bs.binlog.open(ROTATION[:3]))
    assert any(export(ROTATION[4:], start=bs.binlog.Position(ROTATION[4].name, 4)).values())
    with pytest.raises(ValueError, match="another log"):
        export(LOGS / "mariadb10.11.19-rotation-old-temporal")
    shutil.copy(LOGS / "8.0.33-json-partial/binlog.000001", tmp_path / ROTATION[-1].name)
    with pytest.raises(ValueError, match="another log"):
        export(tmp_path / ROTATION[-1].name)


def test_kills_at_each_kind_of_step(catalog, index, tmp_path, run_python):
    script = """
        import os, sys
        from binsearch.binlog.export import to_catalog
        from binsearch.cli import main

        to_catalog.COMMIT_BYTES, replace, left = 8000, os.replace, [int(sys.argv[1])]

        def replace_or_die(*paths):
            left[0] -= 1
            return replace(*paths) if left[0] else os._exit(9)

        os.replace = replace_or_die
        sys.exit(main(sys.argv[2:]))
    """
    words = ["binlog", "export", str(ROTATION[0].parent), "--catalog", str(tmp_path / "hot")]
    words += ["--index", index] if index else []
    for renames in 1, 2, 3, 4:
        run_python(script, renames, *words, status=9)
    assert main(words) == 0
    assert_holds(catalog(), bs.binlog.open(ROTATION))


def test_two_exports_at_once(catalog, monkeypatch):
    from binsearch.binlog.export import to_catalog

    log, changes = bs.binlog.open(ROTATION), to_catalog._export_range

    def overtaken(*arguments):
        monkeypatch.setattr(to_catalog, "_export_range", changes)
        log.append_to(catalog())
        return changes(*arguments)

    monkeypatch.setattr(to_catalog, "_export_range", overtaken)
    with pytest.raises(bs.catalog.ConflictError, match="another export"):
        log.append_to(catalog())
    assert_holds(catalog(), log)
