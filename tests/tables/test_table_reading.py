"""A file as people save it gives the same fit as a clean one, or a message that says what to do."""

import csv
import json
import re
import warnings
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

import derive
from derive.tables.formats.reading import read_table
from derive.tables.table import Layout

CLEAN = "x,kind,y\n1.5,a,1200.5\n2.25,é,2300.25\n-3.5,a,900\n4,é,4100.75\n5.125,a,5000\n6,é,6400.5\n"
X = np.array([[1, 1.5, 0], [1, 2.25, 1], [1, -3.5, 0], [1, 4, 1], [1, 5.125, 0], [1, 6, 1]])
Y = np.array([1200.5, 2300.25, 900, 4100.75, 5000, 6400.5])
FIT = "fit gaussian data.csv --target y"
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def assert_fits(shell, line, rows=slice(None)):
    result = shell.run(f"{line} --json")
    fit = json.loads(result.stdout)
    expected = np.linalg.lstsq(X[rows], Y[rows])[0]
    np.testing.assert_allclose([fit["intercept"], *fit["coef"].values()], expected, rtol=1e-10)
    return result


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


ALIGNED = "".join("{:>6}  {:<5} {:>8}\n".format(*line.split(",")) for line in CLEAN.splitlines())
WORDS = CLEAN.replace(",a,", ",Lyon,")
HEADER, ROWS = CLEAN.split("\n", 1)
ASSUMED = {
    "cp1252": (WORDS.replace("é", "Zürich"), "cp1252", "encoding cp1252"),
    "GB18030": (WORDS.replace("é", "上海"), "gb18030", "encoding gb18030"),
    "Excel's Unicode text": (EUROPEAN.replace(";", "\t"), "utf-16", "encoding utf-16"),
    "decimal commas": (EUROPEAN, "utf-8", "'1200,5' is read as 1200.5"),
    "thousands commas": (CLEAN.replace("1200.5", '"1,200.5"'), "utf-8", "'1,200.5' is read as 1200.5"),
    "thousands points": (EUROPEAN.replace("5000", "5.000"), "utf-8", "is read as"),
    "thousands spaces": (EUROPEAN.replace("2300", "2\xa0300"), "utf-8", "is read as 2300.25"),
    "an accountant's minus": (CLEAN.replace("-3.5", "(3.5)"), "utf-8", "'(3.5)' is read as -3.5"),
    "a minus at the end": (CLEAN.replace("-3.5", "3.5-"), "utf-8", "'3.5-' is read as -3.5"),
    "a currency": (re.sub(r",(?=[0-9])", ", $", CLEAN), "utf-8", "'$1200.5' is read as 1200.5"),
    "percentages": (re.sub(r"(?m)^-?[0-9.]+", lambda x: f"{float(x[0]):.1%}", CLEAN), "utf-8", "as 1.5"),
    "a title": ("Sales, by kind\n\n" + CLEAN, "utf-8", "row 3 is taken for the header"),
    "a title in a sheet": ("Sales,,\nRows,6,\n" + CLEAN, "utf-8", "row 3 is taken for the header"),
    "a title with commas": ("Sales, by kind\n" + EUROPEAN, "utf-8", "row 2 is taken for the header"),
    "comments": ("# a, b, c\n" * 70 + CLEAN, "utf-8", "row 71 is taken for the header"),
    "a header in a comment": ("# Sales\n# " + CLEAN, "utf-8", "row 2 is taken for the header"),
    "names of groups": ("Input,Input,Output\n" + CLEAN, "utf-8", "row 2 is taken for the header"),
    "details as wide as the table": ("Made by,Ann,Ltd\nRows,6,7\n\n" + CLEAN, "utf-8", "row 4 is taken"),
    "units": (f"{HEADER}\nm,,EUR\n{ROWS}", "utf-8", "row 2 (m, EUR) is taken for units"),
    "notes": (CLEAN + "\nProvisional\nSource: a survey\n", "utf-8", "from row 9 on"),
    "a code fence": (f"```csv\n{CLEAN}```\n", "utf-8", "from row 9 on"),
    "Markdown": (re.sub(r"(?m)^(?=.)|,|(?<=.)$", " | ", f"{HEADER}\n---,---,---\n{ROWS}"), "utf-8", "row 2"),
    "single spaces": (CLEAN.replace(",", " "), "utf-8", "separated by spaces"),
    "aligned columns": ("# A survey of sales\n" + ALIGNED.replace("\n", " \r\n"), "utf-8", "by spaces"),
    "aligned labels with spaces": (ALIGNED.replace(" a ", " a b "), "utf-8", "separated by spaces"),
    "R's write.table": (
        '"x" "kind" "y"\n'
        + "".join('"{}" {} "{} b" {}\n'.format(i, *row.split(",")) for i, row in enumerate(ROWS.split(), 1)),
        "utf-8",
        "separated by spaces",
    ),
}


@pytest.mark.parametrize(("text", "encoding", "note"), ASSUMED.values(), ids=ASSUMED)
def test_the_same_fit_with_a_note_of_what_was_assumed(shell, text, encoding, note):
    shell.write("data.csv", text, encoding)
    assert note in assert_fits(shell, FIT).stderr


def test_each_command_reads_what_excel_saves_in_germany(shell):
    shell.write("data.csv", "Umsätze;;\r\n" + EUROPEAN.replace("é", "Köln"), "cp1252")
    shell.run(f"{FIT} --save fit.json")
    shell.run("predict fit.json data.csv --append -o priced.csv")
    priced = pd.read_csv("priced.csv", sep=";", decimal=",", encoding="cp1252")
    assert sorted(set(priced.kind)) == ["Köln", "a"]
    np.testing.assert_allclose(priced.prediction, X @ np.linalg.lstsq(X, Y)[0])
    shell.run("gaussianize data.csv -o normal.csv --columns x --method empirical")
    assert Path("normal.csv").read_text("cp1252").splitlines()[3].startswith("-1,38299412")  # Phi^-1(1/12)


AMBIGUOUS = [
    ("first,second,third\n" + CLEAN, "utf-8", "row 2 (x, kind, y)", "--header-row 2"),
    (CLEAN + "15.375,,19902\n", "utf-8", "row 8 looks like a row of totals", "--last-row 7"),
    (CLEAN + "2.56,Average,3317\n", "utf-8", "row 8 looks like a row of totals", "--last-row 7"),
    (CLEAN + "15.375,Total,19902\n2.56,Average,3317\n", "utf-8", "rows 8 to 9", "--last-row 7"),
    (CLEAN + "15.375,,19902\n2.56,,3317\n", "utf-8", "rows 8 to 9", "--last-row 7"),
    (CLEAN + "\n-3.5,Min,900\n2.56,Mean,3317\n6,Max,6400.5\n", "utf-8", "rows 9 to 11", "--last-row 7"),
]


@pytest.mark.parametrize(("text", "encoding", "place", "option"), AMBIGUOUS, ids=range(len(AMBIGUOUS)))
def test_doubt_is_refused_with_the_option_that_settles_it(shell, text, encoding, place, option):
    shell.write("data.csv", text, encoding)
    message = shell.refusal(FIT)
    assert place in message and option in message
    assert_fits(shell, f"{FIT} {option}")


def test_the_advice_leaves_out_every_row_of_totals_and_no_row_of_data(shell):
    rows = "".join(f"{name},{x},{y}\n" for name, x, y in zip("abcde", range(1, 6), "13245", strict=True))
    shell.write("data.csv", f"name,x,y\n{rows}Max,6,3\nTotal,21,18\nAverage,3.5,3\n")
    assert "Pass --last-row 7 " in shell.refusal(f"{FIT} --features x")


def test_subtotals_are_refused(shell):
    shell.write("data.csv", "g,y\nnorth,2\nnorth,3\nnorth Total,5\nsouth,4\nsouth,7\nsouth Total,11\n")
    assert "row 4, 7 sums up the rows above it" in shell.refusal(FIT)


@pytest.mark.parametrize(
    ("text", "means"),
    [
        ('x,y\n1,"1,234"\n2,"2,500"\n', {".": 1867, ",": 1.867}),
        ("x;y\n1;1.234\n2;2.500\n", {".": 1.867, ",": 1867}),
    ],
)
def test_a_number_with_two_readings_is_asked_about(shell, text, means):
    shell.write("data.csv", text)
    line = "fit gaussian data.csv --formula y~1"
    assert "row 2, column 'y'" in shell.refusal(f"{line} --drop-missing")
    for mark, mean in means.items():
        assert f"--decimal {mark} if it is" in shell.refusal(line)
        assert shell.json(f"{line} --decimal {mark}")["intercept"] == pytest.approx(mean)


@pytest.mark.parametrize(
    ("text", "mean"),
    [
        ("x;y\n0,5;1.234\n2;2.500\n", 1867),
        ("x;y\n0,5;1,234\n2;2,500\n", 1.867),
        ("x;y\n0.5;1.234\n2;2.500\n", 1.867),
        ('x,y\n0.5,"1,234"\n2,"2,500"\n', 1867),
        ("x,y\n1,1.234\n2,2.500\n", 1.867),
        ("y\n1,5\n2,5\n5\n", 3),
    ],
)
def test_the_rest_of_the_file_settles_such_a_number(shell, text, mean):
    shell.write("data.csv", text)
    assert shell.json("fit gaussian data.csv --formula y~1")["intercept"] == pytest.approx(mean)


@pytest.mark.parametrize("cell", ["n/a", "about 8", "", "NaN", "inf", "#DIV/0!", "1_0", "10²", "1e999"])
def test_a_bad_cell_is_neither_a_category_nor_dropped_in_silence(shell, cell):
    shell.write("data.csv", CLEAN.replace("\n4,", f"\n\n{cell},"))
    message = shell.refusal(FIT)
    assert "row 6, column 'x'" in message
    if cell != "1e999":
        assert "--drop-missing" in message
        assert "left out 1 of 6 rows, which lack a value: 6" in shell.run(f"{FIT} --drop-missing").stderr
        assert_fits(shell, f"{FIT} --drop-missing", [0, 1, 2, 4, 5])


@pytest.mark.parametrize("form", ["({})", "{} kg", "EUR {}"])
def test_formatted_numbers_are_neither_categories_nor_missing(shell, form):
    shell.write("data.csv", "x,y\n" + "".join(f"{form.format(i % 3)},{i}\n" for i in range(9)))
    assert "row 2, column 'x'" in shell.refusal(f"{FIT} --drop-missing")


@pytest.mark.parametrize("cells", [("$1", "€2"), ("5%", "7"), ("1.5", '"2,5"')])
def test_a_column_in_two_units_or_with_two_marks_is_refused(shell, cells):
    shell.write("data.csv", "x,y\n{},1\n{},2\n".format(*cells))
    assert "plain number" in shell.refusal(f"{FIT} --drop-missing")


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
        ("x y z\n1 2 3\n4 5\n6 7 8\n", "spaces do not show which is missing"),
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
        ('x,y,note\n1,2,"\n2,3,a\n3,5,"\n4,4,b\n5,7,c\n6,8,d\n', "row 2, column 'note': a quoted cell"),
        ('note;x;y\r\na;0;1\r\n"big;1;2\r\n5";2;3\r\nc;3;5\r\nd;4;4', "row 3, column 'note': a quoted cell"),
    ],
)
def test_what_may_be_misread_is_warned_of(shell, text, warning):
    shell.write("data.csv", text)
    assert warning in shell.run(f"{FIT} --features x").stderr


def test_a_note_of_several_lines_is_no_stray_quote(shell):
    shell.write("data.csv", 'x,y,note\n1,2,"late,\nagain"\n2,3,a\n3,5,b\n')
    assert shell.run(f"{FIT} --features x").stderr == ""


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
    assert "reading the sheet 'Rows'" in assert_fits(shell, "fit gaussian data.XLSX --target y").stderr
    assert "its sheets are Sheet, Rows" in shell.refusal("fit gaussian data.XLSX --target y --sheet Data")
    assert_fits(shell, "fit gaussian data.XLSX --target y --sheet rows --header-row 3")


@pytest.mark.parametrize("name", ["data.xlsx", "data.parquet", "data.xls"])
def test_a_file_that_is_not_what_its_suffix_says(shell, name):
    shell.write(name, CLEAN)
    assert name in shell.refusal(f"fit gaussian {name} --target y")


@pytest.mark.parametrize("options", ["--target y --categorical v", "--formula y~C(v)"])
def test_labels_keep_their_spelling(shell, options):
    shell.write("data.csv", "v,y\n1.1,\n" + "1.1,1\n1.10,3\n" * 600)
    fit = shell.json(f"fit gaussian data.csv {options} --drop-missing --save fit.json")
    assert list(fit["coef"].values()) == pytest.approx([2])
    assert shell.json("predict fit.json data.csv")["prediction"][:3] == pytest.approx([1, 1, 3])


@pytest.mark.parametrize("typed", ["NORTH", "north.", "ｎｏｒｔｈ", "nor th", "\x1b[31mnorth\x1b[0m"])
def test_a_label_that_is_nearly_another_is_warned_of(shell, typed):
    shell.write("data.csv", f"g,y\n{typed},1\n" + "north,2\nsouth,4\n" * 3)
    assert "count as different categories" in shell.run(FIT).stderr


def test_a_prediction_takes_such_a_label_for_the_one_that_the_fit_knows(shell):
    shell.write("data.csv", "g,y\n" + "north,2\nsouth,4\n" * 3)
    shell.run(f"{FIT} --save fit.json")
    shell.write("new.csv", "g\nSouth\nnorth.\n")
    result = shell.run("predict fit.json new.csv --json")
    assert json.loads(result.stdout)["prediction"] == pytest.approx([4, 2])
    assert "'South' is read as 'south'" in result.stderr


@pytest.mark.parametrize(
    "text",
    [
        "net pay\n1\n2\n",
        "city\nNew York\nSan Jose\n",
        "group\nGroup 1\nGroup 2\n",
        ",a,b\nr1,u,v\nr2,w,z\n",
        "country,2020,2021\nA,1,2\nB,3,4\n",
        "#,x\n1,2\n2,4\n",
        "# of rooms,y\n1,2\n3,4\n",
        "colour,y\n#ff0000,1\n#00ff00,2\n",
        "x,y\nNA,NA\n1,2\n3,4\n",
        "id,x,y\nA,-,-\nB,1,2\nC,3,4\n",
        "name,x\nAnn,1\nBo,2\nCy,\n",
    ],
)
@pytest.mark.filterwarnings("error")
def test_no_row_of_a_plain_table_is_taken_for_something_else(shell, text):
    shell.write("data.csv", text)
    table = read_table(Path("data.csv"), Layout())
    assert [list(table.header), *table.cells.to_numpy().tolist()] == list(csv.reader(text.splitlines()))


def test_a_short_file_in_utf_8_keeps_its_greek_letter(shell):
    shell.write("short.csv", "x,Δt,y\n1,2,3\n2,3,4.5\n4,7,6\n5,1,2\n7,2,5\n")
    assert "Δt" in shell.json("fit gaussian short.csv --target y")["estimates"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("word", ["да", "нет", "Δt", "σ", "µg", "°C", "été", "女"])
def test_a_short_file_in_utf_8_is_never_taken_for_another_encoding(tmp_path, word, encoding):
    path = tmp_path / "short.csv"
    path.write_text(f"x,{word},y\n1,2,3\n2,1,5\n4,4,6\n5,3,9\n", encoding)
    with warnings.catch_warnings(action="error"):
        assert derive.fit("gaussian", path, target="y", cov=None).names[1:3] == ["x", word]
