"""Building from text."""

import datetime as dt
import ipaddress
import os
import signal
import subprocess
import sys
import time
from compression import bz2, gzip, lzma, zstd
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import binsearch as bs
from binsearch._build.text.rows import SAMPLE_ROWS

CLEAN = "id,name,price,day\n7,Zoë,1.5,2024-01-31\n3,Al,20.25,2024-02-01\n5,,3,2023-12-25\n"
EXPECTED = {
    "id": [3, 5, 7],
    "name": ["Al", None, "Zoë"],
    "price": [20.25, 3.0, 1.5],
    "day": [dt.date(2024, 2, 1), dt.date(2023, 12, 25), dt.date(2024, 1, 31)],
}
SAVED = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "line of spaces": CLEAN.replace("\n", "\n  \n", 2),
    "no last newline": CLEAN.strip(),
    "empty lines": "\n" + CLEAN.replace("\n", "\n\n"),
    "empty rows": CLEAN.replace("\n", "\n,,,\n"),
    "title": "Sales, by day\nExported today\n\n" + CLEAN,
    "padded title": "\ufeffSales,,,\r\n,,,\r\n" + CLEAN.replace("\n", "\r\n"),
    "title of two lines": '"Sales\nby day"\n' + CLEAN,
    "quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "spaces after commas": CLEAN.replace(",", ", "),
    "last delimiter": CLEAN.replace("\n", ",\n"),
    "day first": CLEAN.replace("2024-01-31", "31/01/2024")
    .replace("2024-02-01", "1/2/2024")
    .replace("2023-12-25", "25/12/2023"),
    "json lines": '{"id": 7, "name": "Zo\\u00eb", "price": 1.5, "day": "2024-01-31"}\n\n'
    '{"price": 20.25, "id": 3, "name": "Al", "day": "2024-02-01"}\r\n'
    '{"id": 5, "price": 3, "day": "2023-12-25"}',
}
SAVED["json with a bom"] = "\ufeff" + SAVED["json lines"]


@pytest.fixture
def build(tmp_path):
    def run(text, key=None, name="it's [in]put", **options):
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        try:
            bs.write(tmp_path / "out.arrow", tmp_path / name, key, **options)
        finally:
            assert set(os.listdir(tmp_path)) <= {name, "out.arrow"}
        return pa.ipc.open_file(tmp_path / "out.arrow").read_all().to_pydict()

    return run


@pytest.mark.parametrize("way", SAVED)
def test_text_as_people_save_it(build, way):
    assert build(SAVED[way]) == EXPECTED


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_must_be_named(build, encoding):
    with pytest.raises(bs.FormatError, match="encoding="):
        build(CLEAN.encode(encoding))
    assert build(CLEAN.encode(encoding), encoding=encoding) == EXPECTED


@pytest.mark.parametrize(
    ("texts", "values"),
    [
        (["9007199254740993", "-1"], [2**53 + 1, -1]),
        (["18446744073709551615", "0"], [2**64 - 1, 0]),
        (["18446744073709551616", "-1"], [Decimal(2**64), -1]),
        (["9007199254740993", "0.5"], [Decimal(2**53 + 1), Decimal("0.5")]),
        (["1" * 50, "2"], ["1" * 50, "2"]),
        (["0.12345678901234567890123", "1"], [Decimal("0.12345678901234567890123"), 1]),
        (["007", "12"], ["007", "12"]),
        (["+4412", "5"], ["+4412", "5"]),
        (["1e999", "5"], ["1e999", "5"]),
        (["NA", "5"], [None, 5]),
        (["NA", "ZA"], ["NA", "ZA"]),
        ([" 5 ", "6"], [5, 6]),
        (["TRUE", "false"], [True, False]),
        (["-inf", "1e-3"], [-np.inf, 0.001]),
        (['"1,234,567.5"', "2"], [1234567.5, 2]),
        (['"a ""b"",\nc"', "d"], ['a "b",\nc', "d"]),
        (
            ["2024-01-01 10:00", "2024-01-02"],
            [dt.datetime(2024, 1, 1, 10), dt.datetime(2024, 1, 2)],
        ),
        (
            ["2024-01-01T10:00:00+02:00", "2024-01-01T08:00Z"],
            [dt.datetime(2024, 1, 1, 8, tzinfo=dt.UTC)] * 2,
        ),
        (
            ["2024-01-01T10:00:00+02:00", "2024-01-01T10:00"],
            ["2024-01-01T10:00:00+02:00", "2024-01-01T10:00"],
        ),
    ],
)
def test_no_value_changes(build, texts, values):
    built = build(f"k,v\n1,{texts[0]}\n2,{texts[1]}\n")["v"]
    assert (built, type(built[0])) == (values, type(values[0]))


def test_nanoseconds(build, tmp_path):
    (tmp_path / "in").write_text(
        "t\n1969-12-31T23:59:59.999999999Z\n1970-01-01T01:00:00.0000001+01:00\n"
    )
    bs.write(tmp_path / "out.arrow", tmp_path / "in")
    assert bs.column(tmp_path / "out.arrow", "t").view("i8").tolist() == [-1, 100]


def test_json_strings_stay_strings(build):
    built = build('{"k": 1, "id": "12", "big": 18446744073709551615}\n{"k": 2, "more": {"a": [1]}}')
    assert built == {
        "k": [1, 2],
        "id": ["12", None],
        "big": [2**64 - 1, None],
        "more": [None, '{"a":[1]}'],
    }


@pytest.mark.parametrize(("late", "value"), [("007", "007"), ("0.5", 0.5), (str(2**63), 2**63)])
def test_a_late_value_changes_the_type(build, late, value):
    rows = "".join(f"{row % 7},{row},\n" for row in range(3 * SAMPLE_ROWS))
    built = build(f"k,v,blank\n{rows}9,{late},1\n")
    assert (built["v"][-1], built["blank"][-1], len(built["v"])) == (value, 1, 3 * SAMPLE_ROWS + 1)
    assert list(map(int, built["v"][:-1])) == sorted(
        range(3 * SAMPLE_ROWS), key=lambda row: row % 7
    )


@pytest.mark.parametrize(
    ("text", "option", "answer", "values"),
    [
        ("k,v\n1,01/02/2024\n", "date_format", "%m/%d/%Y", [dt.date(2024, 1, 2)]),
        ("k,v\n1,01/02/24\n", "date_format", "%d/%m/%y", [dt.date(2024, 2, 1)]),
        ('k,v\n1,"1,234"\n', "decimal", ".", [1234]),
        ("k;v\n1;1,234\n", "decimal", ",", [1.234]),
        ("k,v\na,b\n", "header", True, ["b"]),
        ("k;v\n1;1.000\n2;750\n", "decimal", ",", [1000, 750]),
        ("v,2024\na,5\n", "header", True, ["a"]),
        ("Report,2024\nk,v\n1,2\n3,4\n", "skip", 1, [2, 4]),
        ('k\tv\n1\t"x\n2\t5"\n', "quote", "", ['"x', '5"']),
    ],
)
def test_doubt_names_its_option(build, text, option, answer, values):
    with pytest.raises(bs.FormatError, match=f"{option}="):
        build(text)
    assert build(text, **{option: answer})["v"] == values


def test_no_header(build):
    assert build("2,\n1,b\n") == {"f0": [1, 2], "f1": ["b", None]}
    assert build("b\na\n", names=["word"], header=False) == {"word": ["a", "b"]}
    assert build("x,y\n-,1\n", null="-", skip=0, key="y") == {"x": [None], "y": [1]}


@pytest.mark.parametrize("row", ["3", "3,4,5", '3,"open'])
def test_a_bad_row_is_never_dropped(build, row):
    with pytest.raises(bs.FormatError, match="line 4"):
        build(f"a,b\n1,2\n1,2\n{row}\n5,6\n")


def test_named_types(build):
    types = {
        "h": "hex",
        "ip": "ip",
        "v4": "ipv4",
        "n": "uint8",
        "z": "text",
        "d": "decimal(5,2)",
        "w": "uint128",
        "u": "uuid",
    }
    text = f"h,ip,v4,n,z,d,w,u\nFF00,::1,1.2.3.4,007,1,1.5,{2**128 - 1},{'0-' * 31}1\n"
    text += "00ab,1.2.3.4,,0x10,2,,1,\n"
    assert build(text, types=types) == {
        "h": [b"\0\xab", b"\xff\0"],
        "ip": [ipaddress.ip_address(text).packed for text in ("::ffff:1.2.3.4", "::1")],
        "v4": [None, 0x01020304],
        "n": [16, 7],
        "z": ["2", "1"],
        "d": [None, Decimal("1.5")],
        "w": [bytes(15) + b"\1", b"\xff" * 16],
        "u": [None, bytes(15) + b"\1"],
    }


@pytest.mark.parametrize(
    ("type", "good", "bad"),
    [
        ("uint8", "1", "256"),
        ("int32", "1", "1.5"),
        ("hex", "ab", "abc"),
        ("ip", "::1", "1.2.3"),
        ("decimal(4,1)", "1", "1.25"),
    ],
)
def test_a_value_that_its_type_cannot_hold(build, type, good, bad):
    with pytest.raises(bs.FormatError, match=f"'k' holds '{bad}'"):
        build("k\n" + f"{good}\n" * (SAMPLE_ROWS + 5) + bad, types={"k": type})


def test_types_for_parquet(tmp_path):
    bs.write(tmp_path / "in.parquet", {"n": [1, 2], "h": ["ff", "0A"]})
    bs.write(tmp_path / "out.arrow", tmp_path / "in.parquet", "h", types={"h": "hex", "n": "uint8"})
    assert pa.table(bs.open(tmp_path / "out.arrow")).to_pydict() == {
        "n": [2, 1],
        "h": [b"\n", b"\xff"],
    }


def test_names_stay_text(build):
    name = "a\"'); DROP TABLE head; --@"
    quoted = name.replace('"', '""')
    assert build(f'"{quoted}",b\n1,2\n', name) == {name: [1], "b": [2]}


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    path = tmp_path_factory.mktemp("large") / "in.csv"
    keys = np.random.default_rng(0).integers(0, 10**6, 3_000_000)
    pl.DataFrame({"k": keys, "row": np.arange(len(keys))}).with_columns(
        text=pl.lit("x" * 100)
    ).write_csv(path)
    return path, keys


def test_larger_than_memory(tmp_path, large):
    assert large[0].stat().st_size > 256 << 20
    bs.write(tmp_path / "out.arrow", large[0], memory="256MiB")
    assert np.array_equal(
        bs.column(tmp_path / "out.arrow", "row"), np.argsort(large[1], kind="stable")
    )
    assert os.listdir(tmp_path) == ["out.arrow"]


@pytest.mark.parametrize(
    "trouble", ["SIGINT", "SIGTERM", "full while sorting", "full while writing"]
)
def test_a_failed_build_leaves_the_old_output(tmp_path, large, trouble):
    out = tmp_path / "out.arrow"
    out.write_text("old")
    memory = "2GiB" if trouble == "full while writing" else "256MiB"
    command = [sys.executable, "-m", "binsearch", "build", large[0], out, "--memory", memory]
    if "full" in trouble:
        command = ["sh", "-c", 'ulimit -f 2000; exec "$@"', "sh", *command]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while "SIG" in trouble and len(os.listdir(tmp_path)) < 3 and process.poll() is None:
            time.sleep(0.01)  # until the new output is begun, beside the scratch folder
        if "SIG" in trouble:
            process.send_signal(getattr(signal, trouble))
        errors = process.communicate()[1]
    if "full" in trouble:
        assert (process.returncode, errors.count("\n"), "File too large" in errors) == (2, 1, True)
    else:
        assert (process.returncode, errors) == (128 + getattr(signal, trouble), "")
    assert (os.listdir(tmp_path), out.read_text()) == (["out.arrow"], "old")


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("ann,unknown\nbob,5\ncy,6\n", {"names": ["k", "v"]}, "may be a header"),
        ("id,name\nA1,Smith,John\nA2,Doe,Jane\n", {"header": True}, "may be a header"),
        ('{"s": "1.00000000000000000001", "v": 12345678901234567.89}', {}, "12345678901234567.89"),
        ("k,v\n1,01/02/24\n", {"date_format": "%d/%m/%Y"}, "01/02/24"),
        ("k,v\n1,01/02/2024\n2,31/02/2024\n", {"date_format": "%d/%m/%Y"}, "31/02/2024"),
    ],
)
def test_what_would_lose_data_is_refused(build, text, options, cause):
    with pytest.raises(bs.FormatError, match=cause):
        build(text, **options)


def test_values_in_folder_names_are_not_dropped(tmp_path):
    pd.DataFrame({"k": [1], "year": [2024]}).to_parquet(tmp_path / "in", partition_cols=["year"])
    bs.write(tmp_path / "out.arrow", tmp_path / "in")
    assert bs.open(tmp_path / "out.arrow").lookup(1, "year") == 2024
    (tmp_path / "text/year=2024").mkdir(parents=True)
    (tmp_path / "text/year=2024/a.csv").write_text("k\n1\n")
    with pytest.raises(ValueError, match="would be lost"):
        bs.write(tmp_path / "out.arrow", tmp_path / "text")


def test_a_column_of_addresses_takes_text_and_integers(build, tmp_path):
    build("ip\n::5\n10.0.0.1\n", types={"ip": "ip"}, header=True)
    assert bs.find(tmp_path / "out.arrow", ["10.0.0.1", 0x0A000001, "::5"]).tolist() == [1, 1, 0]


def numbered(count, start=0):
    return "".join(f"{row},{row / 4}\n" for row in range(start, start + count))


@pytest.mark.parametrize(
    ("text", "line", "value"),
    [
        ("k,v\n" + numbered(5) + "Total,2.5\n", 7, "Total"),
        ("k,v\nm,kg\n" + numbered(5), 2, "m"),
        ("Title\n\nk,v\n" + numbered(3) + "\n3,#DIV/0!\n", 8, "#DIV/0!"),
        ("k,v\n1,#REF!\n2,#REF!\n3,5\n", 2, "#REF!"),
        ("k,v\n1,-\n2,-\n3,5\n", 2, "-"),
        ("k,v\n" + numbered(SAMPLE_ROWS + 5) + "k,1\n", SAMPLE_ROWS + 7, "k"),
        ("k,w,v\n1,x,5\n2,x,6\n3,y,x\n", 4, "x"),
        ("k,v\n1,2024-02-28\n2,2024-02-29\n3,2024-02-30\n", 4, "2024-02-30"),
        ('{"k": 1, "v": 7}\n\n{"k": 2, "v": "7"}\n', 3, '"7"'),
    ],
    ids=lambda value: str(value)[-12:],
)
def test_a_stray_value_does_not_make_a_column_text(build, text, line, value):
    with pytest.raises(bs.FormatError, match=f"line {line}: .* holds '{value}' among .*types="):
        build(text, "k")


def test_what_settles_a_stray_value(build):
    text = "k,v\nm,kg\n2,1.5\n1,#REF!\n3,2\n"
    assert build(text, skip=2, names=["k", "v"], null="#REF!")["v"] == [None, 1.5, 2]
    assert build(text, types={"k": "text", "v": "text"})["k"] == ["1", "2", "3", "m"]
    assert build('{"k": 1, "v": "?"}\n{"k": 2, "v": 5}', null="?")["v"] == [None, 5]


def test_text_may_hold_some_numbers(build):
    assert build("k,v\n1,1984\n2,Emma\n3,Dune\n")["v"] == ["1984", "Emma", "Dune"]
    addresses = ["192.168.100.200", "192.168.100.201", "10.0.0.1"]
    assert build("\n".join(["ip", *addresses]), "ip")["ip"] == sorted(addresses)


def test_codes_that_look_like_exponents(build):
    text = "k,v\n1,1e5\n2,1E05\n3,100000\n"
    with pytest.raises(bs.FormatError, match=r"'v' .* numbers or codes"):
        build(text)
    assert build(text, types={"v": "text"})["v"] == ["1e5", "1E05", "100000"]
    assert build(text + "4,0.5\n")["v"] == [1e5, 1e5, 1e5, 0.5]


@pytest.mark.parametrize("form", ["{!r}", "{:.17g}", "{:.18e}"])
def test_floats_as_programs_print_them(build, form):
    rng = np.random.default_rng(0)
    numbers = (rng.normal(size=2000) * 10.0 ** rng.integers(-300, 300, 2000)).tolist()
    numbers = [
        n for n in [*numbers, *rng.random(500).tolist(), 5e-324] if not 2**53 < abs(n) < 1e17
    ]
    rows = [(row, form.format(number)) for row, number in enumerate(numbers)]
    assert build("k,v\n" + "".join(f"{k},{v}\n" for k, v in rows))["v"] == numbers
    assert build("".join(f'{{"k": {k}, "v": {v}}}\n' for k, v in rows))["v"] == numbers


@pytest.mark.parametrize(
    "number",
    ["9.007199254740993e15", "1e-400", "1.2345678901234567890123e5", "0.30000000000000003"],
)
def test_a_number_that_no_float_holds(build, number):
    assert Decimal(build(f"k,v\n1,{number}\n2,0.5\n")["v"][0]) == Decimal(number)
    with pytest.raises(bs.FormatError, match=number):
        build(f'{{"v": {number}}}')


@pytest.mark.parametrize("space", [" ", "\u00a0", "\u202f", "'"])
def test_marks_between_thousands(build, space):
    assert build(f"k;v\n1;1{space}234{space}567,5\n2;-3\n")["v"] == [1234567.5, -3]


@pytest.mark.parametrize("last", ["", " \n"])
def test_rows_of_nulls_are_kept(build, last):
    assert build(f'k\n3\n""\n\n1\n{last}') == {"k": [1, 3, None]}
    text = f"k,v\n\\N,\\N\n1,a\n,\n{last}"
    assert build(text, "k", null="\\N") == {"k": [1, None], "v": ["a", None]}


def test_padding_is_told_from_a_value_s_own_spaces(build):
    assert build('k, v\n1, "a, b"\n2,  c\n3, " d"\n')["v"] == ["a, b", "c", " d"]
    assert build("k,v\n1, a\n2, b\n")["v"] == [" a", " b"]


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r", "\n \n"])
@pytest.mark.parametrize("closing", ['2"', "2"])
def test_a_stray_quote_swallows_no_rows(build, end, closing):
    text = end.join(["k,v,w", "1,a,x", '2,"b,x', "3,c,x", f"4,{closing},x", ""])
    with pytest.raises(bs.FormatError, match=f"line {5 if ' ' in end else 3}.*quote="):
        build(text)
    assert build(text, quote="")["v"] == ["a", '"b', "c", closing]


def test_prose_of_several_lines_is_one_value(build):
    assert build('k,v\n1,"Dear Al\nwell, no"\n')["v"] == ["Dear Al\nwell, no"]


PACKERS = {
    "gzip": gzip.compress,
    "zstd": zstd.compress,
    "bzip2": bz2.compress,
    "xz": lzma.compress,
    "lz4": lambda data: pa.compress(data, "lz4", asbytes=True),
}


@pytest.mark.parametrize("packer", PACKERS)
def test_compressed_text_is_whole_or_an_error(build, packer):
    packed = b"".join(map(PACKERS[packer], [CLEAN[:30].encode(), CLEAN[30:].encode()]))
    assert build(packed, name="input") == EXPECTED
    with pytest.raises(bs.FormatError, match="input is cut short or damaged"):
        build(packed[:-3], name="input")


def test_a_wrong_checksum(build):
    damaged = gzip.compress(CLEAN.encode(), compresslevel=0).replace(b"20.25", b"90.25")
    with pytest.raises(bs.FormatError, match=r"in\.csv\.gz is cut short or damaged: CRC"):
        build(damaged, name="in.csv.gz")


def test_a_suffix_does_not_make_text_compressed(build):
    assert build(CLEAN, name="in.csv.gz") == EXPECTED


@pytest.mark.parametrize("names", [None, ["key", "value"]])
@pytest.mark.parametrize(
    "texts",
    [
        ["k,v\n1,10\n3,\n", "v,k\n20,2\n"],
        ['{"k": 1, "v": 10}\n', '{"v": 20, "k": 2}\n', '{"k": 3}\n', ""],
    ],
)
def test_columns_of_several_files_go_by_name(tmp_path, texts, names):
    paths = [tmp_path / str(at) for at in range(len(texts))]
    for path, text in zip(paths, texts):
        path.write_text(text)
    bs.write(tmp_path / "out.arrow", paths, names=names, header=True)
    built = pa.table(bs.open(tmp_path / "out.arrow")).to_pydict()
    assert built == dict(zip(names or "kv", [[1, 2, 3], [10, 20, None]]))


def test_an_error_names_the_one_file(tmp_path):
    (tmp_path / "a.csv").write_text("k,v\n" + numbered(5))
    for row in ["6,1,1", "Total,1"]:
        (tmp_path / "b.csv.gz").write_bytes(gzip.compress(f"k,v\n5,1\n{row}\n".encode()))
        with pytest.raises(bs.FormatError, match=r"b\.csv\.gz.* line 3"):
            bs.write(tmp_path / "out.arrow", str(tmp_path / "*.csv*"), "k")


def test_a_wide_file(build):
    rows = [[f"c{at}" for at in range(30)], [1, 0.5, "a"] * 10, [2, 1.5, "b"] * 10]
    built = build("\n".join(",".join(map(str, row)) for row in rows))
    assert built == {name: values for name, *values in zip(*rows)}


def test_the_output_is_no_input_unless_it_is_named(tmp_path):
    part, out = tmp_path / "part.parquet", tmp_path / "all.parquet"
    bs.write(part, {"k": [1, 2]})
    bs.write(out, tmp_path)
    for data in [tmp_path, str(tmp_path / "*.parquet")]:
        with pytest.raises(ValueError, match=r"all\.parquet' is one of the inputs"):
            bs.write(out, data)
    bs.write(out, [out, part])
    assert bs.column(out, "k").tolist() == [1, 1, 2, 2]


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ('k,v\n1,"101,102,103"\n2,"205,206"\n', {}, "line .: .*part thousands.*decimal="),
        ('k,v\n1.5,"101,102"\n', {}, "part thousands"),
        ("k;v\n1,5;10.100.100.200\n", {}, "part thousands"),
        ("k;v\n1,5;10.100.100.200\n", {"decimal": ","}, "part thousands"),
        ("k;v\n" + "1,5;7\n" * SAMPLE_ROWS + "2;101.102\n", {}, "part thousands"),
        ("k,v\n1,2\n2,3\n", {"delimiter": ";"}, "pass delimiter=','"),
        ("Ann,#N/A\nBo,3\nCy,4\n", {}, "may be a header"),
        ("Ann,#DIV/0!\nBo,3\nCy,4\n", {}, "may be a header"),
        ("Ann,gone\nBo,3\nCy,4\n", {"null": "gone"}, "may be a header"),
        ("id,n\nx,A\ny,B\n", {"names": ["k", "v"]}, "may be a header"),
        ("k\n1/13/2024\n", {"date_format": "%M/%d/%Y"}, "needs one month"),
        ("k\n1/13/2024 1:05\n", {"date_format": "%m/%d/%Y %H:%m"}, "needs one month"),
        ("k\n13/1/2024 1:05\n", {"date_format": "%m/%d/%Y"}, "does not fit date_format="),
        ("t\n1700000000000\n", {"types": {"t": "timestamp"}}, "since 1970"),
        (CLEAN, {"types": "id:int8"}, "types= takes a dict"),
        ("v\n1,5\n2,5\n", {}, "decimal commas needs delimiter=';'"),
        ('{"k": 1}\n\n\n{"k": 2}\n{"k": x}\n{"k": 3}\n', {}, "line 5: malformed"),
        ('[{"k": 1}, {"k": x}]', {}, "row 2: malformed"),
        (CLEAN, {"skip": "1"}, "skip= takes"),
        (CLEAN, {"header": "false"}, "header= takes"),
        (CLEAN, {"header": 0}, "header= takes"),
        (CLEAN, {"delimiter": "\\t"}, "delimiter= takes one character"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_an_error_names_its_cause(build, text, options, cause):
    with pytest.raises(bs.Error, match=cause):
        build(text, **options)


def test_what_shows_thousands(build):
    assert build("v\n1,5\n2,5\n", delimiter=";")["v"] == [1.5, 2.5]
    assert build("k;v\n1,5;1.234\n2;12.050\n")["v"] == [1234, 12050]
    assert build("k;v\n1,5;1.234\n", decimal=",")["v"] == [1234]
    assert build("k;v\n1,5;1.100.100.200\n", types={"v": "int64"})["v"] == [1100100200]


@pytest.mark.parametrize("form", ["%m/%d/%Y", "%m/%d/%Y %H:%M"])
def test_a_date_format_serves_dates_and_times(build, form):
    built = build("d,t\n3/4/2024,3/4/2024 1:05\n", date_format=form)
    assert built == {"d": [dt.date(2024, 3, 4)], "t": [dt.datetime(2024, 3, 4, 1, 5)]}
