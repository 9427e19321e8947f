import csv
import datetime
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy import stats

from derive.generated import box_cox

ROWS = [
    ["zip", "card", "day", " Note", "price", "flag", "order id", "x"],
    ["00501", "12345678901234567891", "2024-01-02", "=1+1", "1.50", "1", "11", "3"],
    ["10001", "12345678901234567892", "02/03/2024", ' a, "b"\nc ', "2.0", "0", "12", "1"],
    ["02134", "12345678901234567893", "", "#N/A", "1e3", "1", "13", ""],
    ["94105", "12345678901234567894", "soon", "NA", "", "0", "14", "20"],
]
SCORES = stats.norm.ppf([3 / 6, 1 / 6, np.nan, 5 / 6])
EMPIRICAL = "--columns x --method empirical"


@pytest.fixture
def mixed(shell):
    with open("data.csv", "w", newline="") as file:
        csv.writer(file).writerows(ROWS)


@pytest.fixture
def skewed(shell):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"a": random.lognormal(0, 1.5, 300), "b": random.gamma(2, 3, 300)})
    frame.to_csv("skewed.csv", index=False)
    return frame


@pytest.mark.parametrize(("name", "separator"), [("out.csv", ","), ("out.tsv", "\t")])
def test_other_columns_pass_through_as_typed(shell, mixed, name, separator):
    shell.run(f"gaussianize data.csv -o {name} {EMPIRICAL}")
    with open(name, newline="") as file:
        rows = list(csv.reader(file, delimiter=separator))
    assert [row[:-1] for row in rows] == [row[:-1] for row in ROWS]
    np.testing.assert_allclose([float(row[-1] or "nan") for row in rows[1:]], SCORES, atol=1e-12)


def test_by_default_only_measures_are_transformed(shell, mixed):
    assert list(shell.json("gaussianize data.csv -o out.csv")) == ["price", "x"]
    warnings = shell.run("gaussianize data.csv -o out.csv").stderr
    assert all(name in warnings for name in ("'zip'", "'card'", "'flag'", "'order id'", "too few"))


def test_dates_and_codes_are_no_measures(shell):
    shell.write(
        "data.csv", "day,host,code,x\n31.01.2024,10.0.0.1,A1,1\n01.02.2024,10.0.0.2,7,5\n1.3.24,,B,2\n"
    )
    assert list(shell.json("gaussianize data.csv -o out.csv")) == ["x"]


def test_text_stays_text_in_a_workbook_and_in_parquet(shell, mixed):
    shell.run(f"gaussianize data.csv -o out.xlsx {EMPIRICAL}")
    cells = list(openpyxl.load_workbook("out.xlsx").active.iter_rows())
    assert [cell.value for cell in cells[1][:7]] == [*ROWS[1][:4], 1.5, 1, 11]
    assert {row[3].data_type for row in cells} == {"s"}
    shell.run(f"gaussianize data.csv -o out.parquet {EMPIRICAL}")
    assert list(pq.read_table("out.parquet").to_pylist()[0].values())[:7] == [*ROWS[1][:4], 1.5, 1, 11]


def test_a_workbook_keeps_its_types_and_formats(shell):
    book = openpyxl.Workbook()
    rows = [
        [501, "007", datetime.datetime(2024, 1, day), [True, "x", 2.5][day - 1], day**2] for day in (1, 2, 3)
    ]
    for row in [["zip", "code", "day", "any", "x"], *rows]:
        book.active.append(row)
    book.active["A2"].number_format = book.active["E2"].number_format = "00000"
    book.save("data.xlsx")
    for suffix in ("xlsx", "csv", "parquet"):
        shell.run(f"gaussianize data.xlsx -o out.{suffix} {EMPIRICAL}")
    sheet = openpyxl.load_workbook("out.xlsx").active
    assert [list(row[:4]) for row in sheet.values][1:] == [row[:4] for row in rows]
    assert (sheet["A3"].number_format, sheet["E3"].number_format) == ("00000", "General")
    assert Path("out.csv").read_text().splitlines()[1].startswith("501,007,2024-01-01,True,")
    assert pq.read_table("out.parquet")["day"].to_pylist() == [row[2] for row in rows]


def test_parquet_keeps_its_types(shell):
    noon = datetime.datetime(2024, 1, 2, 12, tzinfo=datetime.UTC)
    columns = {
        "id": [2**62 + 1, None, 3],
        "at": [noon, None, noon],
        "tags": [[1], [], None],
        "s": ["01", None, ""],
    }
    table = pa.table({**columns, "day": [noon.date()] * 3, "x": [1.0, 5.0, 2.0]})
    pq.write_table(table, "data.parquet")
    for suffix in ("parquet", "xlsx", "csv"):
        shell.run(f"gaussianize data.parquet -o out.{suffix} {EMPIRICAL}")
    assert pq.read_table("out.parquet").drop_columns("x").equals(table.drop_columns("x"))
    assert openpyxl.load_workbook("out.xlsx").active["A2"].value == str(2**62 + 1)
    assert Path("out.csv").read_text().splitlines()[1].startswith(f"{2**62 + 1},2024-01-02 12:00:00+00:00,")


def test_text_is_written_as_it_was_saved(shell):
    shell.write("data.csv", "name;x\né;1,5\nü;2,5\nß;7\n", "cp1252")
    shell.run(f"gaussianize data.csv -o out.csv {EMPIRICAL} --decimal , --encoding cp1252")
    assert Path("out.csv").read_text("cp1252").startswith("name;x\né;-0,967421566")


def test_a_saved_transform_applies_to_new_rows_and_inverts(shell, skewed):
    report = shell.json("gaussianize skewed.csv -o z.csv --method box_cox --save t.json --plot t.svg")
    powered, lam = stats.boxcox(skewed.b)
    assert report["b"]["params"]["lam"] == pytest.approx(lam, abs=1e-6) and "steep" in report["a"]["slope"]
    np.testing.assert_allclose(pd.read_csv("z.csv").b, stats.zscore(powered), atol=1e-5)
    assert "<svg" in Path("t.svg").read_text()
    skewed[["b", "a"]].head(5).rename(columns=str.upper).to_csv("new.csv", index=False)
    shell.run("gaussianize new.csv -o new_z.xlsx --load t.json")
    np.testing.assert_allclose(pd.read_excel("new_z.xlsx").B, stats.zscore(powered)[:5], atol=1e-5)
    shell.run("gaussianize new_z.xlsx -o back.csv --load t.json --inverse")
    np.testing.assert_allclose(pd.read_csv("back.csv")[["A", "B"]], skewed.head(5), rtol=1e-9)


def test_auto_prints_its_comparison(shell, skewed):
    printed = shell.run("gaussianize skewed.csv -o z.csv --columns a").stdout
    assert "empirical" in printed and "box_cox" in printed and "* " in printed
    assert stats.shapiro(pd.read_csv("z.csv").a).pvalue > 0.05


def test_an_end_of_the_support_is_infinite_and_comes_back(shell):
    shell.write("data.csv", "x\n0\n0.5\n1\n")
    result = shell.run("gaussianize data.csv -o z.csv --method linear_to_normal --save t.json")
    assert "row 2, 4" in result.stderr
    np.testing.assert_allclose(pd.read_csv("z.csv").x, [-np.inf, 0.318639363964375, np.inf])
    shell.run("gaussianize z.csv -o back.csv --load t.json --inverse")
    np.testing.assert_allclose(pd.read_csv("back.csv").x, [0, 0.5, 1])


def test_a_typed_transform_is_saved_with_its_spec(shell):
    shell.write("data.csv", "x\n0.2\n0.5\n0.9\n")
    shell.write("rising.toml", 'kind = "transform"\ndensity = "2*x"\nsupport = [0, 1]\n')
    shell.run("gaussianize data.csv -o z.csv --method rising.toml --save t.json")
    Path("rising.toml").unlink()
    shell.run("gaussianize data.csv -o again.csv --load t.json")
    np.testing.assert_allclose(pd.read_csv("again.csv").x, stats.norm.ppf([0.04, 0.25, 0.81]), atol=1e-9)


def test_a_transform_saved_in_python_or_in_version_1_loads(shell, skewed, root):
    fitted = box_cox.fit(skewed[["b", "a"]])
    shell.write("t.json", fitted.to_json())
    shell.run("gaussianize skewed.csv -o z.csv --load t.json")
    np.testing.assert_allclose(pd.read_csv("z.csv"), fitted.transform(skewed))
    shell.write("new.csv", "x\n3\n1\n20\n")  # the rows that the saved empirical transform was fitted to
    saved = root / "tests/fixtures/v1/known_answers/table_transforms.json"
    shell.run(f"gaussianize new.csv -o z.csv --load '{saved}'")
    np.testing.assert_allclose(pd.read_csv("z.csv").x, SCORES[[0, 1, 3]], atol=1e-12)


def test_a_bad_cell_is_refused_or_emptied_aloud(shell):
    shell.write("data.csv", "n,x\na,3\nb,1\nc,about 8\nd,20\n")
    assert "row 4, column 'x'" in shell.refusal("gaussianize data.csv -o out.csv")
    assert "row 4" in shell.run(f"gaussianize data.csv -o out.csv {EMPIRICAL} --drop-missing").stderr
    np.testing.assert_allclose(pd.read_csv("out.csv").x, SCORES, atol=1e-12)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("-o data.csv", "also an input"),
        ("-o out.doc", ".csv"),
        ("-o out.csv --columns c --method empirical", "'c' is constant"),
        ("-o out.csv --columns text", "no number at all"),
        ("-o out.csv --columns x --method box_cox", "row 3"),
        ("-o out.csv --method gaussian", "is a model"),
        ("-o out.csv --inverse", "--load"),
        ("-o out.csv --load data.csv", "not JSON"),
        ("-o out.csv --load newer.json", "newer release"),
        ("-o out.xlsx --save t.json", "row 4, column 'text'"),
    ],
)
def test_mistakes(shell, options, cause):
    shell.write("data.csv", "x,c,text\n1,5,a\n-2,5,b\n4,5," + "c" * 40_000)
    shell.write("newer.json", '{"format": "derive-table-transform", "version": 2}')
    assert cause in shell.refusal(f"gaussianize data.csv {options}")
