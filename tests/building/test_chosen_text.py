"""`columns`, `comment`, `cidr`, and CSV files whose columns differ."""

import ipaddress
import random
from compression import gzip

import pyarrow as pa
import pytest

import binsearch as bs
from binsearch.errors import ArgumentError, ColumnError, FormatError


@pytest.fixture
def build(tmp_path):
    def run(data, key=None, **options):
        if isinstance(data, (str, bytes, list)):
            texts = data if isinstance(data, list) else [data]
            data = [tmp_path / f"{at}.txt" for at in range(len(texts))]
            for path, text in zip(data, texts):
                path.write_bytes(text if isinstance(text, bytes) else text.encode())
        bs.write(tmp_path / "out.arrow", data, key, **options)
        return pa.ipc.open_file(tmp_path / "out.arrow").read_all()

    return run


@pytest.mark.parametrize("kind", ["csv", "json", "memory", "file", "converted"])
def test_columns(build, tmp_path, kind):
    rows = {"a": [1, 2], "odd": ["x", "y"], "b": [9, 8]}
    bs.write(tmp_path / "in.parquet", rows, "b")
    data = {
        "csv": "a,odd,b\n1,01/02/03,9\n2,02/03/04,8\n",  # dates that cannot be read
        "json": '{"a": 1, "odd": 1, "b": 9}\n{"a": 2, "odd": "1", "b": 8}\n',
        "memory": rows | {"odd": [1, "mixed"]},
    }.get(kind, tmp_path / "in.parquet")
    options = {"types": {"a": "int8", "odd": "int8"}} if kind == "converted" else {}
    for columns in (["b", "a"], [-1, 0]):
        found = build(data, columns=columns, **options)
        assert list(found.to_pydict().items()) == [("b", [8, 9]), ("a", [2, 1])]
    assert build(data, columns="b", **options).to_pydict() == {"b": [8, 9]}
    with pytest.raises(ColumnError, match="no column 'c'"):
        build(data, columns=["b", "c"], **options)
    with pytest.raises(ColumnError, match="leaves out 'a'"):
        build(data, "a", columns=["b"], **options)
    with pytest.raises(ArgumentError, match="at least one"):
        build(data, columns=[], **options)


def test_errors_name_the_line_among_chosen_columns_and_comments(build):
    with pytest.raises(FormatError, match="line 5: column 'c' holds 'x'"):
        build("#\na,b,c\n1,x,1\n#\n2,y,x\n", columns=["c"], types={"c": "int8"}, comment="#")


def test_stray_quotes_in_a_column_that_is_left_out(build):
    with pytest.raises(FormatError, match="spans what look like rows"):
        build('a,b\n1,"x\n2,y\n3,z"\n4,w\n', columns=["a"])


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("start", ["", "\ufeff"])
def test_comments(build, start, end):
    lines = ['# a "stray, "quote', "#", "id,note", "2,a # b", "#2,x", '1,"two', '# lines"', '3,5"']
    found = build(start + end.join([*lines, "# last"]), comment="#")
    assert found.to_pydict() == {"id": [1, 2, 3], "note": [f"two{end}# lines", "a # b", '5"']}


def test_genomics_files(build):
    vcf = '##INFO=<ID=DP,Description="Depth, raw">\n#CHROM\tPOS\tID\nchr1\t7\trs#1\n'
    found = build(gzip.compress(vcf.encode()), comment="##", columns=["#CHROM", "POS"])
    assert found.to_pylist() == [{"#CHROM": "chr1", "POS": 7}]
    bed = b'track name="x y"\n# caf\xe9\nchr2\t5\t9\nchr1\t1\t4\n'
    found = build(bed, comment=["#", "track"], names=["chrom", "start", "end"])
    assert found["start"].to_pylist() == [1, 5]
    json = '// one\n{"a": 2, "b": "x\\", \\""}\n// two\n{"a": 1}\n'
    assert build(json, comment="//")["a"].to_pylist() == [1, 2]
    with pytest.raises(ArgumentError, match="comment"):
        build(bed, comment="")


def packed(address):
    return address.packed.rjust(6, b"\xff").rjust(16, b"\0")


@pytest.mark.parametrize("as_text", [True, False])
def test_networks(build, tmp_path, as_text):
    rng = random.Random(0)
    networks = [
        kind((rng.getrandbits(bits), length), strict=False)
        for kind, bits in [(ipaddress.IPv4Network, 32), (ipaddress.IPv6Network, 128)]
        for length in range(bits + 1)
    ]
    texts = [*map(str, networks), "10.1.2.3", None]
    networks.append(ipaddress.ip_network("10.1.2.3"))
    data = tmp_path / "in.arrow"
    bs.write(data, {"net": texts, "n": range(len(texts))}, "n")
    if as_text:
        data = "net,n\n" + "".join(f"{text or ''},{n}\n" for n, text in enumerate(texts))
    found = build(data, "n", types={"net": "cidr"})
    assert found.column_names == ["net", "net_end", "n"]
    assert found["net"].to_pylist() == [*(packed(own[0]) for own in networks), None]
    assert found["net_end"].to_pylist() == [*(packed(own[-1]) for own in networks), None]
    found = build(data, "net_end", types={"net": "cidr"}, columns=["net_end"])
    assert found.column_names == ["net_end"]
    assert "10.1.2.3" in bs.open(tmp_path / "out.arrow")


@pytest.mark.parametrize("text", ["10.0.0.1/8", "10.0.0.0/33", "::/129", "10.0.0/8", "::/", "x"])
def test_what_is_no_network(build, text):
    with pytest.raises(FormatError, match=f"holds '{text}'"):
        build(f"net,n\n::/0,1\n{text},2\n", types={"net": "cidr"})


def test_the_name_of_the_ends_must_be_free(build):
    with pytest.raises(ArgumentError, match="'net_end'"):
        build("net,net_end\n::/0,1\n", types={"net": "cidr"})


def test_files_are_matched_by_name(build):
    found = build(["id,a,b\n1,,x\n", "b,id\ny,2\n", "c,a,id\n0.5,7,3\n"], "id")
    assert found.to_pydict() == {
        "id": [1, 2, 3],
        "a": [None, None, 7],
        "b": ["x", "y", None],
        "c": [None, None, 0.5],
    }


def test_files_that_cannot_be_matched(build):
    with pytest.raises(ColumnError, match=r"1\.txt has no column 'id'"):
        build(["id,a\n1,2\n", "a,b\n3,4\n"])
    for other in ("x,y\n3,4\n", "3,4\n"):
        with pytest.raises(FormatError, match="cannot be matched by name"):
            build(["id,a\n1,2\n", other])


def test_keep_tells_networks_with_one_first_address_apart(tmp_path):
    (tmp_path / "n.csv").write_text("net\n10.0.0.0/8\n10.0.0.0/24\n10.0.0.0/8\n")
    options = {"types": {"net": "cidr"}, "keep": "last"}
    with pytest.raises(ValueError, match="add 'net_end' to the key"):
        bs.write(tmp_path / "n.arrow", tmp_path / "n.csv", "net", **options)
    bs.write(tmp_path / "n.arrow", tmp_path / "n.csv", ("net", "net_end"), **options)
    assert len(bs.open(tmp_path / "n.arrow")) == 2


@pytest.mark.parametrize("first", ["X,5,9", "1,unknown,7", "id,2020,2021", "id,0,1"])
def test_a_first_row_with_numbers_is_a_header_only_for_years_or_a_count(tmp_path, first):
    (tmp_path / "f.csv").write_text(f"{first}\n1,1,4\n2,1,4\n")
    if first.startswith("id"):
        bs.write(tmp_path / "f.arrow", tmp_path / "f.csv")
        assert bs.open(tmp_path / "f.arrow").columns == first.split(",")
    else:
        with pytest.raises(bs.FormatError, match="may be a header or values"):
            bs.write(tmp_path / "f.arrow", tmp_path / "f.csv")


def test_keys_that_differ_only_as_text_are_not_merged(build):
    filler = "".join(f"{n}.5,a\n" for n in range(30_000))  # past the rows that choose the types
    text = f"version,name\n1.1,b\n{filler}1.10,c\n"
    with pytest.raises(FormatError, match=r"line 30003: .*'1.10' and also '1.1'"):
        build(text, "version")
    assert len(build(text, "version", types={"version": "text"}, keep="last")) == 30_002
    assert len(build(text, "name")) == 30_002
    assert build("price\n2.50\n1.5\n2.50\n")["price"].to_pylist() == [1.5, 2.5, 2.5]
