"""Stored settings: what openers omit or mistype, configure, moved catalogs, and imports."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pyarrow.parquet as pq
import pytest
from catalogs import data_files, entry, names, rows, snapshot

import binsearch as bs
from binsearch.catalog import ConflictError, ServerError
from binsearch.catalog.rows import journal as _journal
from binsearch.cli import main
from binsearch.errors import ArgumentError, ColumnError, KeyTypeError

DAY = 86400
AT_ONCE = {"merge_levels": [(0, 1 << 30)], "grace": 0}


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def url(redis):
    return f"{redis.url}?prefix={os.urandom(8).hex()}"


def table_in(root=None, **options):
    return bs.catalog.open(root, **options).table("db", "t")


def numbers(table):
    return table.read()["n"].tolist()


HOT, COLD = ("hot", "lake/hot", DAY), ("cold", "lake/cold", 1000 * DAY)


@pytest.fixture
def lake(index, wait):
    """A catalog with row 1 in the layer cold, and rows 2 and 3 in hot."""
    opened = bs.catalog.open("lake", index=index, layers=[HOT, COLD], merge_levels=[], grace=0)
    table = opened.table("db", "t")
    table.append(rows([1]))
    wait(2 * DAY)
    table.maintain()
    table.append(rows([2]))
    table.append(rows([3]))
    opened.kv["k"] = b"v"
    wait(3600)
    return opened


def test_what_is_omitted_is_as_stored(lake, index):
    openers = [{"root": root} for root in ("lake", "lake/hot", "lake/cold")]
    for options in [*openers, {"layers": [HOT, COLD]}, *[{"index": index}] * bool(index)]:
        opened = bs.catalog.open(**options)
        assert numbers(opened.table("db", "t")) == [1, 2, 3] and opened.kv["k"] == b"v"
        assert opened.table("db", "t").maintain() == []
    table_in("lake/cold").append(rows([4]))
    assert [each.layer for each in table_in("lake").entries()] == ["cold", "hot", "hot", "hot"]


@pytest.mark.parametrize(
    "options",
    [
        {"layers": [COLD, HOT]},
        {"layers": [HOT]},
        {"layers": [COLD]},
        {"layers": [HOT, ("cold", "lake/cold", 1)]},
        {"layers": [HOT, ("cold", "lake/cold")]},
        {"layers": [HOT, ("cool", *COLD[1:])]},
        {"layers": [("hot", "lake/hut", DAY), COLD]},
        {"layers": [HOT, COLD], "root": "lakes"},
    ],
)
def test_other_layers_or_another_root_are_refused(lake, index, tmp_path, options):
    before = snapshot(tmp_path)
    with pytest.raises(ArgumentError, match="layers=|root"):
        table_in(index=index, **options).maintain()
    assert snapshot(tmp_path) == before


def test_another_index_is_refused(lake, index, url, tmp_path):
    before = snapshot(tmp_path)
    for root, given in [("lake", url), *[("lakes", index)] * bool(index)]:
        opened = bs.catalog.open(root, index=given)
        table = opened.table("db", "t")
        for use in table.read, opened.databases, opened.configure, opened.kv.clear:
            with pytest.raises(ArgumentError, match="index"):
                use()
        with pytest.raises(ArgumentError, match="index"):
            table.append(rows([4]))
    assert snapshot(tmp_path) == before


def test_merge_levels_and_grace_hold_for_their_opener_alone(lake):
    table = table_in("lake", merge_levels=[(0, 1 << 30)], grace=DAY)
    table.append(rows([4]))
    assert table_in("lake").maintain() == []
    assert [plan.kind for plan in table.maintain()] == ["merge"]


def test_earlier_openers_follow_configure_or_are_refused(lake, wait, tmp_path):
    follower, insisting = table_in("lake"), table_in(layers=[HOT, COLD])
    wait(2000 * DAY)
    expiry = follower.plan_move("cold")
    assert expiry.path is None and numbers(insisting) == [1, 2, 3]
    lake.configure([("new", "lake/new"), HOT, COLD[:2]], merge_levels=[(0, 1 << 30)], grace=DAY)
    for use in insisting.read, insisting.maintain, lambda: insisting.finish(expiry):
        with pytest.raises(ArgumentError, match="layers="):
            use()
    with pytest.raises(ConflictError, match="no longer expires"):
        follower.finish(expiry)
    follower.release(expiry)
    lake.table("db", "t").append(rows([4]))
    assert {plan.kind for plan in follower.maintain()} == {"move", "merge"}
    assert numbers(follower) == [1, 2, 3, 4] and len(data_files(tmp_path / "lake/new")) == 1


def test_an_opener_from_before_the_first_write_follows_it(index):
    early = table_in("lake")
    assert early.entries() == []
    table_in("lake", index=index, layers=[HOT, COLD]).append(rows([1]))
    early.append(rows([2]))
    assert numbers(table_in("lake", index=index)) == numbers(early) == [1, 2]


def test_of_first_writers_that_disagree_only_one_side_commits(index):
    def write(number):
        try:
            layers = [HOT, COLD] if number % 2 else [COLD, HOT]
            table_in(index=index, layers=layers).commit([entry(number)])
        except ArgumentError:
            return None
        return str(number)

    with ThreadPoolExecutor(6) as pool:
        stored = list(filter(None, pool.map(write, range(6))))
    assert stored in (list("024"), list("135")) and names(table_in("lake/hot").entries()) == stored


def test_an_append_does_not_straddle_a_new_first_layer(lake, monkeypatch, tmp_path):
    confirm, before = _journal.Journal.confirm, data_files(tmp_path)

    def after_configure(journal):
        lake.configure([("new", "lake/new"), HOT, COLD])
        confirm(journal)

    monkeypatch.setattr(_journal.Journal, "confirm", after_configure)
    with pytest.raises(ConflictError, match="first layer"):
        table_in("lake").append(rows([4]))
    assert numbers(table_in("lake")) == [1, 2, 3] and data_files(tmp_path) == before


def test_configure_leaves_no_file_behind(lake):
    bs.catalog.open("other").configure()
    for layers in [HOT], [COLD], [HOT, ("cold", "elsewhere")], [HOT, ("cool", "lake/cold")]:
        with pytest.raises(ArgumentError, match="has files"):
            lake.configure(layers)
    with pytest.raises(ArgumentError, match="is a layer of the catalog"):
        lake.configure([HOT, COLD, ("other", "other")])
    lake.configure([HOT, COLD, ("spare", "spare")])
    with pytest.raises(ArgumentError, match="omits .'spare'.*deleted.*no TTL"):
        lake.configure([HOT, COLD])
    assert table_in("spare").entries()
    lake.configure([HOT, COLD[:2]])
    lake.configure([HOT, COLD])
    assert numbers(table_in(layers=[HOT, COLD])) == [1, 2, 3]
    assert bs.catalog.open("spare").databases() == []


def test_a_layer_that_is_away_is_missed_until_it_is_named(lake):
    os.rename("lake/cold", "frozen")
    with pytest.raises(ArgumentError, match="'cold'.* is not in"):
        table_in("lake").read()
    layers = [HOT, ("cold", "frozen", COLD[2])]
    assert numbers(table_in(layers=layers)) == [1, 2, 3]
    bs.catalog.open("lake").configure(layers)
    assert numbers(table_in("lake")) == [1, 2, 3]


def register(table, path, number):
    os.makedirs(os.path.dirname(path), exist_ok=True)
    pq.write_table(rows([number]), path)
    table.register(path, manage=True)


def test_a_moved_catalog_keeps_its_registered_files(lake, tmp_path):
    register(lake.table("db", "t"), "lake/hot/in/4.parquet", 4)
    register(lake.table("db", "t"), "lake/in/5.parquet", 5)
    register(lake.table("db", "t"), "outside/6.parquet", 6)
    os.rename("lake", "moved")
    table = table_in("moved", **AT_ONCE)
    assert numbers(table) == [1, 2, 3, 4, 5, 6]
    pq.write_table(rows([5, 50]), "moved/in/5.parquet")
    with pytest.raises(bs.FileChangedError, match="moved"):
        table.lookup("n", [50])
    table.register("moved/in/5.parquet", manage=True)
    register(table, "lake/in/5.parquet", 7)  # another file, where one of them used to be
    assert numbers(table) == [1, 2, 3, 4, 5, 6, 7, 50]
    os.rename("moved", "again")
    table = table_in("again/cold", **AT_ONCE)
    table.maintain()
    assert numbers(table) == [1, 2, 3, 4, 5, 6, 7, 50]
    assert not (tmp_path / "again/hot/in/4.parquet").exists()


def test_a_copy_uses_only_its_own_files(lake, index, tmp_path):
    register(lake.table("db", "t"), "lake/hot/in/4.parquet", 4)
    shutil.copytree("lake", "copy")
    before = snapshot(tmp_path / "lake")
    if index:
        with pytest.raises(ArgumentError, match="is a copy of"):
            table_in("copy").append(rows([5]))
        assert main(["catalog", "import", index, "copy"]) == 0
    table = table_in("copy", **AT_ONCE)
    assert all(table.locate(each).startswith(str(tmp_path / "copy")) for each in table.entries())
    table.append(rows([5]))
    table.maintain()
    assert numbers(table) == [1, 2, 3, 4, 5] and numbers(table_in("lake")) == [1, 2, 3, 4]
    assert snapshot(tmp_path / "lake") == before


def test_a_copy_of_one_layer_does_not_take_the_others():
    table_in(layers=[HOT, COLD]).append(rows([1]))
    shutil.copytree("lake/hot", "lake/copy")
    with pytest.raises(ArgumentError, match="'cold'"):
        table_in("lake/copy").maintain()


@pytest.mark.parametrize("root", ["lake", None])
def test_an_import_changes_the_index_for_every_opener(lake, index, url, root):
    earlier = table_in("lake", **AT_ONCE)
    assert numbers(earlier) == [1, 2, 3]
    target = bs.catalog.open(root, index=url)
    for _ in range(2):
        assert bs.catalog.copy(bs.catalog.open("lake"), target) == {("db", "t"): 3}
    target.table("db", "t").append(rows([4]))
    assert earlier.maintain() and numbers(target.table("db", "t")) == [1, 2, 3, 4]
    for stale in ["lake", None] * bool(index):
        with pytest.raises(ArgumentError, match="index"):
            table_in(stale, index=index).maintain()


def test_an_index_goes_from_redis_to_the_folders(url):
    table_in("lake", index=url).append(rows([1]))
    assert main(["catalog", "import", url, "lake"]) == 0
    table_in("lake").append(rows([2]))
    assert numbers(table_in("lake")) == [1, 2] and os.path.exists("lake/db/t/_catalog")
    with pytest.raises(ArgumentError, match="JSON"):
        table_in("lake", index=url).read()


def test_an_index_at_another_address_follows_configure(url):
    opened = bs.catalog.open("lake", index=url, layers=[("hot", "lake", 1)])
    opened.configure()
    alone = table_in(index=url.replace("127.0.0.1", "localhost"))
    alone.commit([entry("a", chunk_time=0)])
    opened.configure([("hot", "lake")])
    assert alone.plan_move() is None and alone.entries()[0].layer == "hot"


def test_an_emptied_redis_is_no_empty_catalog(start_redis):
    with start_redis() as server:
        table_in("lake", index=f"{server.url}?prefix=mine").append(rows([1]))
        server.client.flushall()
        with pytest.raises(ArgumentError, match="prefix=mine has lost the keys"):
            table_in("lake").read()


@pytest.mark.parametrize("form", ["redis://:{}@127.0.0.1:{}", "redis://127.0.0.1:{1}?password={0}"])
def test_a_password_is_not_stored(start_redis, tmp_path, capsys, form):
    secret = os.urandom(8).hex()
    with start_redis("--requirepass", secret) as server:
        url = form.format(secret, server.port)
        table_in("lake", index=url).append(rows([1]))
        assert main(["catalog", "configure", "lake", "--index", url, "--grace", "5"]) == 0
        with pytest.raises(ServerError, match="index="):
            table_in("lake").read()
    stored = b"".join(filter(None, snapshot(tmp_path).values())).decode("latin-1")
    assert str(server.port) in stored and secret not in stored + capsys.readouterr().out


@pytest.mark.parametrize("text", ["", "[]", '{"version": 1}', '{"version": 2}'])
def test_settings_that_cannot_be_read_are_named_and_left(tmp_path, text):
    table = table_in("lake")
    table.commit([entry("a")])
    (tmp_path / "lake/_catalog.json").write_text(text)
    with pytest.raises(bs.FormatError, match="_catalog.json (is damaged|has format 2)"):
        table.commit([entry("b")])
    assert (tmp_path / "lake/_catalog.json").read_text() == text


def test_the_command_shows_and_changes_them(tmp_path, capsys):
    def configure(*options):
        assert main(["catalog", "configure", "lake", *options]) == 0
        return capsys.readouterr().out.replace(str(tmp_path.resolve()), "").splitlines()[1:]

    layers = ["--layer=hot=lake/hot,90m", "--layer=cold=lake/cold"]
    expected = [
        "state,confirmed",
        "index,JSON",
        'layer,"hot=/lake/hot,90m"',
        "layer,cold=/lake/cold",
    ]
    shown = configure(*layers, "--merge-level=0.5,10MiB", "--grace=86400")
    assert shown == configure() == [*expected, 'merge-level,"0.5s,10MiB"', "grace,1d"]
    assert configure("--no-merges") == [*expected, "grace,1d"]


def test_an_opener_notices_that_its_catalog_has_gone(lake):
    tables = [lake.table("db", "t"), table_in("lake"), table_in("lake/cold")]
    assert all(table.entries() for table in tables)
    os.rename("lake", "moved")
    for table in tables:
        for use in table.read, table.maintain, lambda table=table: table.append(rows([4])):
            with pytest.raises(ArgumentError, match="was moved|check the root"):
                use()
    assert not os.path.exists("lake")


@pytest.mark.parametrize("end", [",6M", ":30d", ", 1d", ",", ",1d,12h", " 7d", ",1d,cold=cold"])
def test_a_mistyped_ttl_is_no_folder(capsys, end):
    assert main(["catalog", "configure", "lake", f"--layer=hot=hot{end}"]) == 2
    assert "is no TTL" in capsys.readouterr().err and not os.listdir()
    assert main(["catalog", "configure", "lake", f"--layer=hot=hot{end}/,2h"]) == 0
    assert f"hot{end}/,2h" in capsys.readouterr().out and os.path.isdir(f"hot{end}")


@pytest.mark.parametrize("root", ["lake/hot/db", "lake/cold/db/t", "lake/hot/db/t/data/new"])
def test_a_root_among_the_tables_is_refused(lake, tmp_path, root):
    before = snapshot(tmp_path)
    for use in (
        lambda: table_in(root).append(rows([4])),
        lambda: bs.catalog.open(root).databases(),
        lambda: lake.configure([HOT, COLD, ("new", root)]),
    ):
        with pytest.raises(ArgumentError, match="within the database 'db'"):
            use()
    assert snapshot(tmp_path) == before and table_in("lake/other").append(rows([4]))


def test_a_query_names_a_column_that_the_table_lacks(lake):
    table = lake.table("db", "t")
    assert table.query(where={"n": (9, 9)}) == []
    with pytest.raises(ColumnError, match="no column 'idd'"):
        table.query(where={"idd": (1, 2)})
    table.commit([entry("a")])
    assert len(table.query(where={"idd": (1, 2)})) == 4


@pytest.mark.parametrize("name", ["layers", "merge_levels"])
@pytest.mark.parametrize("value", [["o/hot"], ["ab"], (0, 100), 5, [{"name": 1, "path": 2}], [()]])
def test_a_list_of_the_wrong_shape_names_its_option(name, value):
    with pytest.raises(ArgumentError, match=f"{name}= takes a list of"):
        bs.catalog.open("lake", **{name: value})


def test_a_copy_with_a_symlink_to_a_layer_is_told_so(tmp_path):
    table_in("lake", layers=[HOT, COLD]).append(rows([1]))
    shutil.copytree("lake", "copy", ignore=shutil.ignore_patterns("cold"))
    os.symlink(tmp_path / "lake/cold", "copy/cold")
    with pytest.raises(ArgumentError, match="'cold' leads to the original's.*symlink"):
        table_in("copy").read()


def test_register_recommends_no_option_that_it_lacks(capsys):
    table_in("lake").append(rows([1], x=[1]))
    pq.write_table(rows([2], x=["a"]), "a.parquet")
    assert main(["catalog", "register", "lake", "db.t", "a.parquet"]) == 2
    assert capsys.readouterr().err.endswith("convert it\n")


def test_a_gap_in_the_first_frame_does_not_shut_out_integers():
    table = table_in("lake")
    table.append(pd.DataFrame({"time": [1, 2], "n": [1, None]}))
    table.append(pd.DataFrame({"time": [3], "n": [2**53]}))
    with pytest.raises(KeyTypeError, match="'n'"):
        table.append(pd.DataFrame({"time": [4], "n": [2**53 + 1]}))
    assert table.read().to_pandas()["n"].dropna().tolist() == [1, 2**53]
