"""Columns that only pass through stay as they were, and a write that fails harms nothing."""

import csv
import datetime
import errno
import sys
from pathlib import Path

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

PASS = "--columns x --method empirical"


def save_workbook(**columns):
    book = openpyxl.Workbook()
    for row in [list(columns), *zip(*columns.values(), strict=True)]:
        book.active.append(row)
    book.save("data.xlsx")


def test_each_cell_of_a_workbook_keeps_its_value(shell):
    day = datetime.datetime(2024, 1, 2)
    save_workbook(when=[day, 5, 2.5], ratio=[1, "#DIV/0!", "#REF!"], x=[1, 5, 2])
    shell.run(f"gaussianize data.xlsx -o out.xlsx {PASS}")
    sheet = openpyxl.load_workbook("out.xlsx").active
    assert [row[:2] for row in sheet.values][1:] == [(day, 1), (5, "#DIV/0!"), (2.5, "#REF!")]
    assert sheet["B3"].data_type == "e"


def test_a_workbook_keeps_17_digits(shell):
    shell.write("data.csv", "v,x\n0.30000000000000004,1\n1.7976931348623157e308,5\n2,3\n")
    shell.run(f"gaussianize data.csv -o out.xlsx {PASS}")
    shell.run(f"gaussianize out.xlsx -o out.csv {PASS}")
    assert pd.read_csv("out.csv", dtype=str).v.map(float).tolist() == [0.1 + 0.2, sys.float_info.max, 2]


def test_a_formula_with_no_saved_value_is_named(shell):
    save_workbook(twice=[2, "=B3*2", None], x=[1, 5, 2])
    assert (
        "the formula in A3 has no saved value" in shell.run(f"gaussianize data.xlsx -o o.csv {PASS}").stderr
    )


def test_a_bare_carriage_return_stays_in_its_cell(shell):
    shell.write("data.csv", 'note,x\n"a\rb",1\n"c\r\n",5\nd,2\n')
    shell.run(f"gaussianize data.csv -o out.csv {PASS}")
    with open("out.csv", newline="") as file:
        assert [row[0] for row in csv.reader(file)] == ["note", "a\rb", "c\r\n", "d"]
    assert Path("out.csv").read_bytes().startswith(b"note,x\n")


def test_pandas_reads_written_parquet_back_with_its_types(shell):
    frame = pd.DataFrame(
        {
            "dose": pd.Categorical(["low", "high", None], ["low", "mid", "high"], ordered=True),
            "tags": [[1], [], [2, 3]],
            "point": [{"a": 1}, {"a": 2}, {"a": 3}],
            "month": pd.period_range("2024-01", periods=3, freq="M"),
            "band": pd.interval_range(0, 3),
            "count": pd.array([1, None, 3], "Int64"),
            "plain": [1, 2, 3],
            "x": [1, 5, 2],
        }
    )
    frame.to_parquet("data.parquet")
    shell.run(f"gaussianize data.parquet -o out.parquet {PASS}")
    found = pd.read_parquet("out.parquet")
    pd.testing.assert_frame_equal(found.drop(columns="x"), frame.drop(columns="x"))
    assert found.x.dtype == float
    shell.run(f"gaussianize data.parquet -o out.csv {PASS}")
    assert pd.read_csv("out.csv").month.tolist() == ["2024-01", "2024-02", "2024-03"]


@pytest.mark.skipif(int(pa.__version__.split(".")[0]) < 21, reason="earlier releases write no views")
def test_parquet_with_views_a_colon_in_its_name_or_in_parts(shell):
    table = pa.table({"part": [1, 1, 2], "s": ["a", None, "b"], "x": [1.0, 5.0, 2.0]})
    pq.write_to_dataset(table, "parts", partition_cols=["part"])
    with open("at 12:30.parquet", "wb") as file:
        pq.write_table(table.set_column(1, "s", table["s"].cast(pa.string_view())), file)
    for source in ("parts", "'at 12:30.parquet'"):
        shell.run(f"gaussianize {source} -o out:1.parquet {PASS}")
        found = pq.read_table(Path("out:1.parquet").resolve())
        assert found.select(["part", "s"]).to_pydict() == table.select(["part", "s"]).to_pydict()
        assert shell.json(f"fit gaussian {source} --formula x~part")["coef"] == pytest.approx({"part": -1})


def test_characters_that_xml_lacks_pass_through_a_workbook(shell):
    notes = ["a\uffffb", "\x1b[31mred", "_x0007_"]
    shell.write("data.csv", "note,x\n" + "".join(f"{note},{x}\n" for x, note in enumerate(notes)))
    shell.run(f"gaussianize data.csv -o out.xlsx {PASS} --encoding utf-8")
    assert openpyxl.load_workbook("out.xlsx").active["A2"].value == "a_xFFFF_b"  # as Excel spells it
    shell.run(f"gaussianize out.xlsx -o out.csv {PASS}")
    assert pd.read_csv("out.csv").note.tolist() == notes


@pytest.mark.parametrize(("writer", "name"), [("write_table", "out.csv"), ("saved_transforms", "t.json")])
def test_a_failed_write_names_its_file(shell, monkeypatch, writer, name):
    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    shell.write("data.csv", "x\n1\n5\n2\n")
    shell.write("out.csv", "old")
    monkeypatch.setattr(f"derive.tables.{'formats.writing' if name == 'out.csv' else 'saved'}.{writer}", fail)
    message = shell.refusal(f"gaussianize data.csv -o out.csv --save t.json --force {PASS}")
    assert f"{name}: cannot be written: No space left on device. Free some space" in message
