"""A file as people save it gives the same fit as a clean one, or a message that says what to do."""

import re

import numpy as np
import openpyxl
import pandas as pd
import pytest

from derive.tables.formats.reading import read_table
from derive.tables.table import Layout

CLEAN = "x,kind,y\n1.5,a,1200.5\n2.25,é,2300.25\n-3.5,a,900\n4,é,4100.75\n5.125,a,5000\n6,é,6400.5\n"
X = np.array([[1, 1.5, 0], [1, 2.25, 1], [1, -3.5, 0], [1, 4, 1], [1, 5.125, 0], [1, 6, 1]])
Y = np.array([1200.5, 2300.25, 900, 4100.75, 5000, 6400.5])
FIT = "fit gaussian data.csv --target y"
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def assert_fits(shell, line, rows=slice(None)):
    fit = shell.json(line)
    expected = np.linalg.lstsq(X[rows], Y[rows])[0]
    np.testing.assert_allclose([fit["intercept"], *fit["coef"].values()], expected, rtol=1e-10)


SAME = {
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "a line that names the separator": "sep=;\r\n" + CLEAN.replace(",", ";"),
    "a comma in a name": CLEAN.replace(",", ";").replace("x;", "x, in m;"),
    "empty rows": "\n" + CLEAN.replace("\n4,", "\n\n  \n,,\n4,") + ",,\n\n",
    "spaces and case": CLEAN.replace("x,kind,y", " X ,Kind\xa0, Y"),
    "spaces before quotes": CLEAN.replace(",a,", ', "a", '),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "quotes": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN),
    "other spellings": CLEAN.replace("-3.5", "−３.5").replace("900", "9E+02").replace("é", "e\u0301", 1),
    "row labels": "".join(f"{i or ''},{line}\n" for i, line in enumerate(CLEAN.splitlines())),
}


@pytest.mark.parametrize("text", SAME.values(), ids=SAME)
def test_the_same_fit(shell, text):
    shell.write("data.csv", text)
    assert_fits(shell, FIT)


AMBIGUOUS = [
    (EUROPEAN, "utf-8", "row 2, column 'x'", "--decimal ,"),
    (CLEAN.replace("1200.5", '"1,200.5"'), "utf-8", "row 2, column 'y'", "--decimal . --thousands ,"),
    (
        EUROPEAN.replace("2300", "2.300").replace("1200", "1.200"),
        "utf-8",
        "row 2",
        "--decimal , --thousands .",
    ),
    ("Sales, by kind\n\n" + CLEAN, "utf-8", "row 1", "--header-row 3"),
    ("Sales,,\n" + CLEAN, "utf-8", "row 1", "--header-row 2"),
    ("first,second,third\n" + CLEAN, "utf-8", "no column 'y'", "--header-row 2"),
    (CLEAN, "cp1252", "row 3, column 2", "--encoding cp1252"),
    (CLEAN, "utf-16", "row 1", "--encoding utf-16"),
    (CLEAN + "15.375,,19902\n", "utf-8", "row 8 looks like a row of totals", "--last-row 7"),
    (CLEAN + "2.56,Average,3317\n", "utf-8", "row 8 looks like a row of totals", "--last-row 7"),
]


@pytest.mark.parametrize(("text", "encoding", "place", "option"), AMBIGUOUS)
def test_doubt_is_refused_with_the_option_that_settles_it(shell, text, encoding, place, option):
    shell.write("data.csv", text, encoding)
    message = shell.refusal(FIT)
    assert place in message and option.split()[0] in message and option.split()[1] in message
    assert_fits(shell, f"{FIT} {option}")


@pytest.mark.parametrize("cell", ["n/a", "about 8", "", "NaN", "inf", "#DIV/0!", "1_0", "10²", "1e999"])
def test_a_bad_cell_is_neither_a_category_nor_dropped_in_silence(shell, cell):
    shell.write("data.csv", CLEAN.replace("\n4,", f"\n\n{cell},"))
    message = shell.refusal(FIT)
    assert "row 6, column 'x'" in message
    if cell != "1e999":
        assert "--drop-missing" in message
        assert "left out 1 of 6 rows, which lack a value: 6" in shell.run(f"{FIT} --drop-missing").stderr
        assert_fits(shell, f"{FIT} --drop-missing", [0, 1, 2, 4, 5])


@pytest.mark.parametrize("form", ['"{},5"', "${}", "{}%", "({})", "{} kg", "EUR {}"])
def test_formatted_numbers_are_neither_categories_nor_missing(shell, form):
    shell.write("data.csv", "x,y\n" + "".join(f"{form.format(i % 3)},{i}\n" for i in range(9)))
    assert "row 2, column 'x'" in shell.refusal(f"{FIT} --drop-missing")


def test_ranges_are_categories(shell):
    shell.write("data.csv", "age,y\n" + "<25,1\n25-29,2\n>35,4\n" * 2)
    assert shell.json(FIT)["coef"] == pytest.approx({"age[T.<25]": -1, "age[T.>35]": 2})


def test_na_among_categories_is_missing_unless_the_user_says_otherwise(shell):
    shell.write("data.csv", "region,y\n" + "EU,1\nNA,2\nAS,4\n" * 2)
    assert "row 3, column 'region'" in shell.refusal(FIT)
    assert shell.json(f"{FIT} --drop-missing")["n_obs"] == 4
    assert shell.json(f"{FIT} --categorical region --save fit.json")["n_obs"] == 6
    assert shell.json("predict fit.json data.csv")["prediction"] == pytest.approx([1, 2, 4] * 2)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        ("\n \n", "is empty"),
        ("x,y\n", "no rows"),
        ("1,2\n3,4\n", "holds numbers where"),
        ("x,y\n1,2\n3,5,4\n", "row 3 has 3 cells"),
        ("x,y\n1,5,2,5\n3,5,4,5\n", "decimal comma"),
        ('x,y\n1,2\n"3,4\n5,6\n', "row 3: a quotation mark"),
        ("x,x,y\n1,2,3\n", "columns 1 and 2 are both named"),
        ("x,z\n1,2\n", "no column 'y'"),
        ("name,y\nann,1\nbo,2\ncy,4\n", "--exclude 'name'"),
        ("x,y\n,1\n,2\n", "'x' is empty"),
        ("x,y\na,1\nb,2\na,2\n3,4\n", "--categorical 'x'"),
        ("x\0,\0y\0", "--encoding"),
    ],
)
def test_a_broken_file_is_refused_by_cause(shell, text, cause):
    shell.write("data.csv", text)
    assert cause in shell.refusal(FIT)


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ("x,y,note\n1,2,a\n3,4\n5,7,b\n", "row 3 has fewer cells"),
        ("x;y\n1;950\n3;1.200\n5;2.750\n", "--thousands ."),
    ],
)
def test_what_may_be_misread_is_warned_of(shell, text, warning):
    shell.write("data.csv", text)
    assert warning in shell.run(f"{FIT} --features x").stderr


def test_one_column_with_decimal_commas(shell):
    shell.write("data.csv", "y\n1,5\n2,5\n5\n")
    assert "--decimal" in shell.refusal(FIT)
    assert shell.json(f"{FIT} --decimal ,")["intercept"] == pytest.approx(3)


def test_parquet_and_workbooks(shell):
    frame = pd.DataFrame({"x": X[:, 1], "kind": X[:, 2] == 1, "y": Y}, index=list("uvwxyz"))
    frame.to_parquet("data.parquet")
    assert_fits(shell, "fit gaussian data.parquet --target y")
    book = openpyxl.Workbook()
    book.active.append(["Exported on Monday"])
    sheet = book.create_sheet("Rows")
    for row in [["Title"], [], ["X ", "kind", "y"], *frame.itertuples(index=False)]:
        sheet.append(row)
    book.save("data.XLSX")
    assert "--sheet" in shell.refusal("fit gaussian data.XLSX --target y")
    assert "its sheets are Sheet, Rows" in shell.refusal("fit gaussian data.XLSX --target y --sheet Data")
    assert "--header-row 3" in shell.refusal("fit gaussian data.XLSX --target y --sheet rows")
    assert_fits(shell, "fit gaussian data.XLSX --target y --sheet rows --header-row 3")


@pytest.mark.parametrize("name", ["data.xlsx", "data.parquet", "data.xls"])
def test_a_file_that_is_not_what_its_suffix_says(shell, name):
    shell.write(name, CLEAN)
    assert name in shell.refusal(f"fit gaussian {name} --target y")


@pytest.mark.filterwarnings("ignore:.*fewer cells")
@pytest.mark.parametrize("last", ["", ",007,1", "\n1,008,2", "n/a,007,1", "1,007", '1,"0\n07",2', "1,007,"])
def test_a_large_file_reads_as_a_small_one_does(tmp_path, monkeypatch, last):
    values = np.random.default_rng(0).lognormal(0, 20, 1500).tolist()
    path = tmp_path / "large.csv"
    path.write_text("x,code,y\n" + "".join(f"{v!r},00{i % 9},{i}\n" for i, v in enumerate(values)) + last)
    slow = read_table(path, Layout())
    monkeypatch.setattr("derive.tables.formats.delimited._LARGE", 0)
    quick = read_table(path, Layout())
    assert (quick.cells[0].dtype == float) == (last in ("", ",007,1", "1,007,"))
    assert quick.numbers(0).tolist()[:1500] == values
    for column in range(3):
        pd.testing.assert_series_equal(quick.numbers(column), slow.numbers(column), check_exact=True)
    for column in (1, 2):
        assert quick.labels(column).tolist() == slow.labels(column).tolist()


@pytest.mark.parametrize("options", ["--target y --categorical v", "--formula y~C(v)"])
def test_a_large_file_keeps_the_spelling_of_its_labels(shell, monkeypatch, options):
    monkeypatch.setattr("derive.tables.formats.delimited._LARGE", 0)
    shell.write("data.csv", "v,y\n1.1,\n" + "1.1,1\n1.10,3\n" * 600)
    fit = shell.json(f"fit gaussian data.csv {options} --drop-missing --save fit.json")
    assert list(fit["coef"].values()) == pytest.approx([2])
    assert shell.json("predict fit.json data.csv")["prediction"][:3] == pytest.approx([1, 1, 3])


@pytest.mark.parametrize("typed", ["NORTH", "north.", "ｎｏｒｔｈ", "nor th", "\x1b[31mnorth\x1b[0m"])
def test_a_label_that_is_nearly_another_is_warned_of(shell, typed):
    shell.write("data.csv", f"g,y\n{typed},1\n" + "north,2\nsouth,4\n" * 3)
    assert "count as different categories" in shell.run(FIT).stderr
