"""The JSON backend beside GigAPI: its trees, its edits, and what it needs of our documents."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from catalogs import HOUR, START, entry, folder, names, snapshot

import binsearch as bs
from binsearch.catalog import Layer

TOP_KEYS = ["type", "parquet_size_bytes", "row_count", "min_time", "max_time"]
TOP_KEYS += ["wal_sequence", "drop_queue", "files"]
GIGAPI_FIELDS = bs.catalog.Entry._fields[:10]


def document(root, hour=0, data="data"):
    return root / "db/t" / data / folder(hour) / "metadata.json"


def save(path, entries, drop_queue=()):
    """As GigAPI does, which keeps only the fields that it knows."""
    files = [dict(zip(GIGAPI_FIELDS, each)) | {"layer": "hot"} for each in entries]
    files = [file | {"chunk_time": file["chunk_time"] or 0} for file in files]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"wal_sequence": 0, "drop_queue": drop_queue, "files": files}))


def table_in(root, **options):
    return bs.catalog.open(root, **options).table("db", "t")


def test_the_samples_of_gigapi(shared, tmp_path):
    shutil.copytree(shared / "catalog", tmp_path, dirs_exist_ok=True)
    expected = json.loads((tmp_path / "entries.json").read_text())["live"]
    before = snapshot(tmp_path)
    layers = [Layer(name, tmp_path / "json" / name) for name in ("hot", "cold")]
    opened = bs.catalog.open(tmp_path / "json", layers=layers)
    table = opened.table("mydb", "weather")
    assert sorted(each[:10] for each in table.entries()) == sorted(
        tuple(item[name] for name in GIGAPI_FIELDS) for item in expected
    )
    assert dict(opened.kv) == {"greeting": b"hello"} and opened.tables("mydb") == ["weather"]
    legacy = bs.catalog.open(tmp_path / "json-legacy").table("mydb", "weather")
    assert [each.row_count for each in legacy.query(folder="date=2025-04-10")] == [100, 100]
    assert snapshot(tmp_path) == before
    assert sum(len(plan.inputs) for plan in iter(table.plan_drop, None)) == 4


def test_what_we_write_is_what_gigapi_reads(tmp_path):
    table = table_in(tmp_path)
    table.commit([entry(name, size_bytes=5, row_count=2) for name in "abca"], [entry("c")])
    top = json.loads(document(tmp_path).read_text())
    assert sorted(top) == sorted(TOP_KEYS) and 0 <= top["wal_sequence"] < 2**63
    assert [top[name] for name in TOP_KEYS[:5]] == ["t", 10, 4, *entry("a")[1:3]]
    assert [(file["id"], file["database"], file["range"]) for file in top["files"]] == [
        (1, "db", "1h"),
        (2, "db", "1h"),
    ]
    (item,) = top["drop_queue"]
    assert item.keys() == {"writer_id", "layer", "database", "table", "path", "time_s"}
    assert sorted(os.listdir(tmp_path)) == ["_catalog.json", "_catalog.json.lock", "db"]
    assert os.listdir(tmp_path / "db") == ["t"]


def test_a_tree_of_gigapi_is_read_live_and_not_written(tmp_path):
    table = table_in(tmp_path)
    for listed in "a", "b", "bc":
        save(document(tmp_path), map(entry, listed))
        document(tmp_path).with_suffix(".json.bak").write_text("{")
        before = snapshot(tmp_path)
        assert names(table.query(START, START)) == list(listed) and table.plan_drop() is None
        assert snapshot(tmp_path) == before


def test_changes_by_another_program_are_imported(tmp_path):
    table = table_in(tmp_path, grace=0)
    table.commit(
        [entry("a", managed=False, min={"v": 2**60 + 1}), entry("b"), entry("c")], [entry("c")]
    )
    ours = table.get(entry("a").path)
    save(document(tmp_path), [ours._replace(min={"v": 2**60 + 256}), entry("theirs")])
    save(document(tmp_path, 500), [entry("far", 500, first=-500 * HOUR)])
    assert names(table.query(START, START)) == ["a", "far", "theirs"]
    table.commit([entry("d")])
    assert names(table_in(tmp_path).query(START, START)) == ["a", "d", "far", "theirs"]
    assert table.get(ours.path) == ours and names(table.plan_drop().inputs) == ["c"]
    files = json.loads(document(tmp_path).read_text())["files"]
    assert len(files) == 3 and {file["layer"] for file in files} == {"hot"}


@pytest.mark.parametrize("spelling", [("Path", "TimeS"), ("path", "time_s")])
def test_10_both_spellings_of_the_drop_queue(tmp_path, spelling):
    items = [
        (entry("due").path, 1),
        (entry("later").path, 2**31 - 1),
        ("", 0),
        (entry("a").path, 1),
    ]
    save(document(tmp_path), [entry("a")], [dict(zip(spelling, item)) for item in items])
    assert names(table_in(tmp_path).plan_drop().inputs) == ["due"]


def test_the_legacy_form_stays_as_it_is(tmp_path):
    old = document(tmp_path, data="")
    far = [entry(name)._replace(path=f"/elsewhere/db/t/{entry(name).path}") for name in "abc"]
    save(old, far[:2], [far[2].path])
    table = table_in(tmp_path, grace=0)
    assert table.locate(table.get(entry("a").path)) == str(old.with_name("a.1.parquet"))
    table.commit([entry("new")], [entry("b")])
    top = json.loads(old.read_text())
    assert [file["path"] for file in top["files"]] == [str(old.with_name("a.1.parquet"))]
    assert sorted(top["drop_queue"]) == [str(old.with_name(f"{n}.1.parquet")) for n in "bc"]
    shutil.rmtree(tmp_path / "db/t/_catalog")
    assert names(table.entries()) == ["a", "new"]


@pytest.mark.parametrize("has_index", [False, True])
@pytest.mark.parametrize(
    "text",
    ["", "{", "[]", "{}", '{"files": null}', '{"files": [{}]}', '{"files": [1]}', "[" * 10**5]
    + [json.dumps({"files": [], "drop_queue": [path]}) for path in ["../../x", "/etc/passwd"]]
    + [json.dumps({"files": [entry("elsewhere", 5)._asdict()]})],
    ids=lambda text: text[:40],
)
def test_a_damaged_document_is_named_and_left(tmp_path, text, has_index):
    table = table_in(tmp_path)
    table.commit([entry("a")]) if has_index else save(document(tmp_path), [])
    document(tmp_path).write_text(text)
    for use in table.entries, table.plan_drop, lambda: table.commit([entry("b", 1), entry("b")]):
        with pytest.raises(bs.FormatError, match=f"{document(tmp_path)} is damaged"):
            use()
    assert document(tmp_path).read_text() == text and not document(tmp_path, 1).exists()
    document(tmp_path).unlink()
    assert names(table.entries()) == ["a"] * has_index


def test_the_index_is_rebuilt_from_the_json(tmp_path):
    table = bs.catalog.open(tmp_path, grace=0).table("db", "t", key="id")
    table.commit([entry("a", min={"v": 1}), entry("b", 1, managed=False), entry("c")], [entry("c")])
    table.commit(checkpoint={"at": b"1"})
    entries, index = table.entries(), tmp_path / "db/t/_catalog/index.sqlite"
    index.write_bytes(b"x" * 5000)
    with pytest.raises(bs.FormatError, match="index.sqlite is damaged"):
        table.entries()
    shutil.rmtree(index.parent)
    table = table_in(tmp_path)
    assert table.entries() == entries
    assert names(table.plan_drop().inputs) == ["c"] and index.exists()
    assert (table.entries(), table.checkpoints) == (entries, {"at": b"1"})


def test_9_documents_that_a_crash_left_behind(tmp_path):
    table = table_in(tmp_path / "a")
    table.commit([entry("first")])
    stale = document(tmp_path / "a").read_bytes()
    table.commit([entry("second")])
    table.commit([entry("third"), entry("third", 1)])
    document(tmp_path / "a").write_bytes(stale)
    document(tmp_path / "a", 1).unlink()
    shutil.copytree(tmp_path / "a", tmp_path / "b", copy_function=shutil.copy)
    table = table_in(tmp_path / "b")
    assert len(table.entries()) == 4
    table.commit([entry("fourth", 2)])
    shutil.rmtree(tmp_path / "b/db/t/_catalog")
    assert len(table.entries()) == 5


def test_a_layer_may_be_added_and_the_first_renamed(tmp_path):
    opened = bs.catalog.open(tmp_path / "hot")
    opened.table("db", "t").commit([entry("a")])
    opened.configure(layers=[(name, tmp_path / name) for name in ("hot", "cold")])
    opened.table("db", "t").commit([entry("b", layer="cold")])
    assert [each.layer for each in table_in(tmp_path / "hot").entries()] == ["hot", "cold"]


def test_a_read_only_folder(tmp_path):
    table_in(tmp_path).commit([entry("a")])
    script = f"""if True:
        import os, binsearch as bs
        table = bs.catalog.open("{tmp_path}").table("db", "t")
        table.entries()
        if os.geteuid() == 0:
            os.chroot("{tmp_path}")
            table = bs.catalog.open("/").table("db", "t")
            os.setuid(65534)
        print(len(table.entries()))
        table.commit(remove=table.entries())
    """
    subprocess.run(["chmod", "-R", "a=rX", tmp_path], check=True)
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    subprocess.run(["chmod", "-R", "u+w", tmp_path], check=True)
    assert done.stdout == "1\n" and "PermissionError" in done.stderr


def test_a_damaged_kv_is_named_and_left(tmp_path):
    (tmp_path / "kv.json").write_text('{"a": "!"}')
    with pytest.raises(bs.FormatError, match="kv.json"):
        bs.catalog.open(tmp_path).kv["b"] = b""
    assert (tmp_path / "kv.json").read_text() == '{"a": "!"}'


def test_a_new_first_layer_leaves_the_index_where_it_is(tmp_path):
    new, hot, cold = ((name, tmp_path / name) for name in ("new", "hot", "cold"))
    table_in(None, layers=[hot, cold]).commit([entry("a", layer="cold")], checkpoint={"at": b"1"})
    bs.catalog.open(hot[1]).configure(layers=[new, hot, cold])
    table = table_in(None, layers=[new, hot, cold])
    table.commit([entry("c")])
    assert (names(table.entries()), table.checkpoints) == (["a", "c"], {"at": b"1"})
    with pytest.raises(ValueError, match="share a folder"):
        bs.catalog.copy(bs.catalog.open(cold[1]), bs.catalog.open(hot[1]))
