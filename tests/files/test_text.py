import gzip
import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bmsbridge.files import limits, read_table
from bmsbridge.files.remarks import UnreadColumnWarning

CLEAN = "Año,growth,site\n1970,0.125,g\n1971,-2.5,G\n1972,1234.5,Río\n"
EXPECTED = pd.DataFrame(
    {"Año": [1970, 1971, 1972], "growth": [0.125, -2.5, 1234.5], "site": ["g", "G", "Río"]}
)
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
SPACED = CLEAN.replace(",", " ")


def read(content, **options):
    data = content.encode() if isinstance(content, str) else content
    return read_table(io.BytesIO(data), **options)


FORMS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "tabs with decimal commas": EUROPEAN.replace(";", "\t"),
    "a space among tabs": CLEAN.replace(",", "\t").replace("growth\t", "growth "),
    "a tab among spaces": SPACED.replace("h s", "h\ts").replace("5 g", "5\tg"),
    "spaces, then a tab": SPACED.replace("h s", "h\ts").replace("5 ", "5\t"),
    "gzip": gzip.compress(CLEAN.encode()),
    "pipes": CLEAN.replace(",", "|"),
    "spaces": SPACED,
    "aligned": "".join(f"  {line} \n" for line in CLEAN.replace(",", " \t  ").splitlines()),
    "indented in a web page": " " + CLEAN.replace(",", "\xa0\xa0", 2).replace(",", " "),
    "aligned in a web page": CLEAN.replace(",", "\xa0 \xa0 ", 2).replace(",", " \xa0"),
    "spaces with decimal commas": EUROPEAN.replace(";", " "),
    "semicolons": CLEAN.replace(",", ";"),
    "semicolons with decimal commas": EUROPEAN,
    "grouped by points": EUROPEAN.replace("1234", "1.234"),
    "grouped by spaces": EUROPEAN.replace("1234", "1\u202f234"),
    "grouped by commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "minus sign": CLEAN.replace("-", "−"),
    "separator line": "sep=;\r\n" + EUROPEAN,
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "UTF-16": CLEAN.encode("utf-16"),
    "UTF-16 big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "double-spaced": CLEAN.replace("\n", "\r\r\n"),
    "no last line end": CLEAN.strip(),
    "title": "Bison, Yellowstone; counts\nExported,2024\n\n" + CLEAN,
    "title as wide as the table": "Bison, by year, by site\n\n" + CLEAN,
    "padded title": "Bison;;\nYear;2024;\n;;\n" + EUROPEAN,
    "title over spaces": "Bison counts in the park\n" + SPACED,
    "comments": "# a, b, c\n" + CLEAN + "# end\n",
    "empty rows": "\n" + CLEAN.replace("g\n", "g\n\n,,\n") + ",,\n \n",
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "trailing separator": CLEAN.replace("\n", ",\n").replace("site,", "site"),
    "padded cells": CLEAN.replace(",", " , ").replace("\n", "\u00a0\n"),
    "quoted": "".join('"' + line.replace(",", '" , "') + '"\n' for line in CLEAN.splitlines()),
    "units in brackets": CLEAN.replace("site\n", "site\n(yr),[1/yr],\n"),
    "dashes for units": CLEAN.replace("site\n", "site\n,-,\n"),
    "simply quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "notes": CLEAN + "\nCounted from the air, in winter\nSource: the park, 2024\n",
}


@pytest.mark.parametrize("form", FORMS)
def test_forms_equal_the_clean_file(form):
    pd.testing.assert_frame_equal(read(FORMS[form]), EXPECTED, check_exact=True)


@pytest.mark.parametrize("writer", ["write.csv", "write.csv2", "write.table"])
@pytest.mark.parametrize("labels", [[1, 2, 3], [7, 2, 9], ["Mazda RX4", "NA", "b"]])
def test_row_names_as_r_writes_them(writer, labels):
    separator = {"write.csv": ",", "write.csv2": ";", "write.table": " "}[writer]
    header = ['"x"', '"y"'] if writer == "write.table" else ['""', '"x"', '"y"']
    rows = [[f'"{label}"', "1,5" if separator == ";" else "1.5", "NA"] for label in labels]
    frame = read("".join(separator.join(row) + "\n" for row in [header, *rows]))
    pd.testing.assert_frame_equal(frame, pd.DataFrame({"x": 1.5, "y": np.nan}, index=labels))


@pytest.mark.parametrize("name", ["", "Unnamed: 0", "...1", "rownames"])
def test_row_names_saved_again(name):
    assert read(f"{name},x\n4,1.5\n5,2\n").to_dict() == {"x": {4: 1.5, 5: 2}}


@pytest.mark.parametrize(
    "spelling", ["", "NA", "na", "N/A", "NaN", "#N/A", "NULL", "None", ".", ".a", "-", "?"]
)
def test_missing_numbers(spelling):
    growth = read(CLEAN.replace("-2.5", spelling)).growth
    np.testing.assert_array_equal(growth, [0.125, np.nan, 1234.5])


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("count\n0\n3\n", {}, {"count": [0, 3]}),
        ("Blinks\n\nblink count\n0\n3\n", {}, {"blink count": [0, 3]}),
        ("x\n0,5\n3,25\n", {}, {"x": [0.5, 3.25]}),
        ("home town\nNew York\n", {"separator": ","}, {"home town": ["New York"]}),
        ("a,b\n1,234\n", {}, {"a": [1], "b": [234]}),
        ("a;b\n1,234;0,5\n", {}, {"a": [1.234], "b": [0.5]}),
        ("a;b\n1,234;5\n", {"decimal": ","}, {"a": [1.234], "b": [5]}),
        ("a;b\n1,234;5\n", {"decimal": "."}, {"a": [1234], "b": [5]}),
        ("a;b\n1.234;5\n", {"decimal": ","}, {"a": [1234], "b": [5]}),
        ('a\n"1,234"\n"1,234,567"\n', {}, {"a": [1234, 1234567]}),
        ("kg, a;m, b\n1,5;2,5\n", {}, {"kg, a": [1.5], "m, b": [2.5]}),
        ("site name\tx\nSite 12\t1\n", {}, {"site name": ["Site 12"], "x": [1]}),
        ('a,"b\nc"\n1,"x, ""y"""\n', {}, {"a": [1], "b\nc": ['x, "y"']}),
        ("# a b\n1.0e+00 2.0e+00\n", {}, {"a": [1], "b": [2]}),
        ("# of elk,b\n1,2\n", {}, {"# of elk": [1], "b": [2]}),
        ("y,1990,2000\n1.5,2,3\n2,3,4\n", {}, {"y": [1.5, 2], "1990": [2, 3], "2000": [3, 4]}),
        (",0,1\n0,1.5,2\n", {}, {"0": [1.5], "1": [2]}),
        ("1990,2000\n1,2\n", {"header_row": 1}, {"1990": [1], "2000": [2]}),
        ('a,b\n5",""\n"x",2\n', {}, {"a": ['5"', "x"], "b": [np.nan, 2]}),
        ("words\n" * 300 + "a;b\n1,5;2\n", {"header_row": 301}, {"a": [1.5], "b": [2]}),
        (
            "a;b\n" + "1;1\n" * 200 + "1,234;2,5\n",
            {},
            {"a": [1] * 200 + [1.234], "b": [1] * 200 + [2.5]},
        ),
        ("a,b\n1.234,3\n2.345,0.5\n5,1\n", {}, {"a": [1.234, 2.345, 5], "b": [3, 0.5, 1]}),
        ("a,b\n1.234,3\n0.345,5\n950,1\n", {}, {"a": [1.234, 0.345, 950], "b": [3, 5, 1]}),
        ('"","a","b"\n"1","x","y"\n"2","z","y"\n', {}, {"a": ["x", "z"], "b": ["y", "y"]}),
        (",1940,1945\nfood,2.5,3\nrent,1,7\n", {}, {"1940": [2.5, 1], "1945": [3, 7]}),
        ("Na,NA,K\n1,2,3\n", {}, {"Na": [1], "NA": [2], "K": [3]}),
        ("a,b\nTRUE,T\nfalse,F\n", {}, {"a": [True, False], "b": ["T", "F"]}),
        ("a,b\nTRUE,1\nNA,2\n", {}, {"a": [1, np.nan], "b": [1, 2]}),
        ("a,b\nNone,1\n-,2\nNA,3\nx,4\n", {}, {"a": ["None", "-", np.nan, "x"], "b": [1, 2, 3, 4]}),
        ("a,b\n2020-01-02,1\n", {}, {"a": ["2020-01-02"], "b": [1]}),
        ("a,b\n007,1\nNA,2\n", {"text_columns": ["A"]}, {"a": ["007", "NA"], "b": [1, 2]}),
        ("a,b\n9007199254740993,+1\n", {}, {"a": [2**53 + 1], "b": [1]}),
        ("a,b\nx,1\ny,2\nNew York,\n", {}, {"a": ["x", "y", "New York"], "b": [1, 2, np.nan]}),
        ("ł,b\n1,2\n".encode("cp1250"), {"encoding": "cp1250"}, {"ł": [1], "b": [2]}),
    ],
)
def test_values(text, options, expected):
    np.testing.assert_equal(read(text, **options).to_dict("list"), expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a;b\n7;1\n1,234;5\n", r"row 3, column 'a': '1,234' is ambiguous.*decimal=\",\" \(--d"),
        ("a;b\n1.234;5\n", "'1.234' is ambiguous"),
        ("a;b\n1.234;0,5\n", "'1.234' is ambiguous"),
        ("a;b\n1,234;0,5\n950;1\n", "'1,234' is ambiguous"),
        ('a,b\n0.5,1\n"1,234",2\n', "'1,234' is ambiguous"),
        ("a;b\n0,5;1\n0,7;1\n1.5;2\n", "row 4, column 'a': '1.5' has '.' as its decimal mark"),
        ("t\n\n" + CLEAN.replace("-2.5", "oops"), "row 5, column 'growth': 'oops' is not a number"),
        ("a\n1\n2\n3\n" + "ND\n" * 9, "'ND' .and 8 more. is not a number"),
        ("a\n1\n2\nabc\n", "row 4, column 'a'"),
        ("a,b\n1,0x10\n2,3\n3,4\n", "'0x10' is not a number"),
        ("a,b\n1,#DIV/0!\n", "'#DIV/0!' is not a number"),
        ("a;b\n1;1\n2;2\n,;3\n", "row 4, column 'a': ',' is not a number"),
        ("a,b\n1,2\n3,4\n\nc,d\n5,6\n", "row 5, column '[ab]'"),
    ],
)
def test_columns_kept_as_text(text, message):
    with pytest.warns(UnreadColumnWarning, match=message):
        assert (read(text).dtypes == "str").any()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\nkg,m\n1,2\n3,4\n", "rows 1 and 2 both hold words"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "row 3, which begins '3', has 3 cell"),
        ("a,b\n1970,2,3\n1971,4,5\n", "row 2.*may hold the separator"),
        ("a,b,c\n1,2,3\n1,2\n1,2,3\n", "row 3.*has 2 cell"),
        ("a,b,c,\n1,2,3,\n1,2,5,3,\n1,2,3,\n", "row 3 has a number beyond the last name"),
        (CLEAN[:-7], "row 4.*cut short"),
        ("a,b\nx,1\ny,2\nNew Yo", "row 4.*cut short"),
        ('a,b\n1,"x\n2,y\n', "row 2 opens a quotation mark"),
        ('a,b\n1,"x\n2,"y\n3,z\n', "row 2 opens a quotation mark"),
        ('a,b\n1,x\n2,"y', "row 3 opens a quotation mark"),
        ("1,2.5\n3,4\n", "no row above it names the columns"),
        ("x,1,2.5\ny,3,4\n", "no row above it names the columns"),
        ("a,b\n1,1\n2,5\n3,1\n4,2\n10,9\n", "row.s. 6 may be totals"),
        ("a,b\n", "no rows of data"),
        ("", "empty"),
        (",,\n \n", "empty"),
        (CLEAN.encode("utf-16-le"), "encoding="),
        ("a,b\nŤ,1\n".encode("cp1250"), "encoding="),
        (b"\xd0\xcf\x11\xe0\0", "workbook file is damaged"),
        (b"\x1f\x8b\x08\0", "compressed"),
        ('[{"a": 1}]', "JSON"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"decimal": ";"}, "not an option"),
        ({"separator": ";;"}, "one character"),
        ({"sheet": "a"}, "does not apply to text files"),
        ({"encoding": "nonesuch"}, "not text in nonesuch"),
        ({"encoding": "ascii"}, "not text in ascii"),
        ({"header_row": 9}, "row 9 is empty or absent"),
        ({"text_columns": ["sit"]}, "Did you mean 'site'"),
    ],
)
def test_wrong_options(options, message):
    with pytest.raises(ValueError, match=message):
        read(CLEAN, **options)


@pytest.mark.parametrize("limit", ["MOST_BYTES", "MOST_CELLS", "MOST_ROWS", "MOST_COLUMNS"])
@pytest.mark.parametrize("text", [CLEAN, SPACED])
def test_limits(monkeypatch, limit, text):
    monkeypatch.setattr(limits, limit, 2)
    with pytest.raises(ValueError, match=f"more than 2 {limit.split('_')[-1].lower()}"):
        read(text)


@given(
    st.lists(st.tuples(*[st.floats(allow_nan=False)] * 2), min_size=1, max_size=4),
    st.sampled_from([(",", "."), (";", ","), ("\t", ","), (" ", ".")]),
)
def test_floats_are_exact(rows, marks):
    frame = pd.DataFrame([(0.5, 0.5), *rows], columns=["a", "b"])
    text = frame.to_csv(sep=marks[0], decimal=marks[1], index=False)
    pd.testing.assert_frame_equal(read(text, keep_rows=range(1, 7)), frame, check_exact=True)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
@pytest.mark.parametrize("name", ["Año", "°C", "µg/m³", "Größe", "€", "été", "a–b", "R²", "±½§"])
@pytest.mark.parametrize("rows", [1, 500])
def test_accents(encoding, name, rows):
    assert list(read((f"{name},b\n" + "1.5,22\n" * rows).encode(encoding))) == [name, "b"]


@pytest.mark.parametrize(
    ("head", "row", "cells"),
    [
        ("a,b\n", '1.5,"x, ""y"""\r\n', [1.5, 'x, "y"']),
        ("a;b\n", "1,5; x\n\n", [1.5, "x"]),
        ("a,b\n", '1.5, "x, y"\n', [1.5, "x, y"]),
        ("Title\na,b\n", '1.5,"x\ny"\n', [1.5, "x\ny"]),
    ],
)
def test_long_files(head, row, cells):
    frame = read(head + row * 40_000)
    assert len(frame) == 40_000 and frame.drop_duplicates().to_numpy().tolist() == [cells]


@pytest.mark.parametrize(("first", "last"), [("", ""), ("sep=;\n", ""), ("", "\x1a")])
def test_long_files_of_bytes(first, last):
    frame = read_table(io.BytesIO((first + "a;b\n" + '1,5;"x"\nNA;y\n' * 90_000 + last).encode()))
    assert frame.shape == (180_000, 2)
    assert frame.drop_duplicates().fillna(0).to_numpy().tolist() == [[1.5, "x"], [0, "y"]]


def test_stray_quotation_marks_in_a_long_file():
    with pytest.raises(ValueError, match="row 2 opens a quotation mark"):
        read('a,b\n1,"x\n2,"y\n' + "3.25,zzzz\n" * 40_000)


def test_sources(tmp_path, monkeypatch):
    path = tmp_path / "t.csv"
    path.write_bytes(CLEAN.encode("cp1252"))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(path.read_bytes())))
    for source in (path, str(path), "-", io.StringIO(CLEAN)):
        pd.testing.assert_frame_equal(read_table(source), EXPECTED)
    with pytest.raises(FileNotFoundError, match="no such file"):
        read_table(tmp_path / "absent.csv")
    with pytest.raises(ValueError, match="folder"):
        read_table(tmp_path)
    with pytest.raises(TypeError, match="path or an open file"):
        read_table(EXPECTED)


def test_published_tables(shared_data):
    paths = sorted(shared_data.glob("*.csv"))
    assert paths
    for path in paths:
        pd.testing.assert_frame_equal(read_table(path), pd.read_csv(path), rtol=1e-12)


def test_names_import_without_pandas():
    code = "import sys, bmsbridge.files.names; sys.exit('pandas' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_no_break_spaces_separate_cells_but_not_thousands():
    table = read_table(io.StringIO("year\xa0n\n1990\xa0-2\n1991\xa01\xa0234\n1992\xa07\n"))
    assert table.to_dict("list") == {"year": [1990, 1991, 1992], "n": [-2, 1234, 7]}


def test_a_table_can_be_changed_in_place():
    table = read_table(io.StringIO("a,b,c\n1,0.5,NA\n7,2.5,1\n"))
    table.iloc[0] = 3
    assert table.to_numpy().tolist() == [[3, 3, 3], [7, 2.5, 1]]


def test_cells_of_several_lines_in_a_long_file():
    table = read_table(io.BytesIO(b"x,note\n" + (b'1,"a\n' + b"b" * 99 + b'"\n2,"c"\n') * 20_000))
    assert table["note"].value_counts().to_dict() == {"a\n" + "b" * 99: 20_000, "c": 20_000}
