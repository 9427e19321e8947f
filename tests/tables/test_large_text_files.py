"""Text that goes through Arrow follows Python's csv, float and repr."""

import csv
import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from derive.tables.formats import cells, writing
from derive.tables.numerals import parse_numbers
from derive.tables.table import Layout, Table

ODD_CELLS = [
    "",
    " ",
    '""',
    '"a,b"',
    '"a""b"',
    '"a\nb"',
    '"\r\n\n"',
    'a"b',
    '"a"b',
    '"',
    "\ufeffé",
    "NA",
    "1,2",
]


def random_text(random):
    def row():
        if random.random() < 0.05:
            return ""
        return ",".join(random.choice(ODD_CELLS) if random.random() < 0.08 else "1.50" for _ in range(3))

    return random.choice(["\n", "\r\n"]).join(row() for _ in range(12)) + random.choice(["", "\n", "\r"])


@pytest.mark.parametrize("block_bytes", [30, 2**20])
def test_a_file_of_any_size_gives_the_rows_of_the_csv_module(monkeypatch, block_bytes):
    monkeypatch.setattr(cells, "_BLOCK_BYTES", block_bytes)
    monkeypatch.setattr(cells, "_BLOCK_BYTES_A_COLUMN", 0)
    random = np.random.default_rng(0)
    for _ in range(100):
        text, rows = "x,y,z\n" + random_text(random), []
        arguments = Path("data.csv"), text.encode(), ",", 3, None
        try:
            rows.extend(csv.reader(io.StringIO(text, newline=""), strict=True))
        except csv.Error:
            with pytest.raises(ValueError, match=f"row {len(rows) + 1}: a quotation mark"):
                cells.read_cells(*arguments)
            continue
        grid, widths = cells.read_cells(*arguments)
        assert grid.to_numpy().tolist() == [row + [""] * (grid.shape[1] - len(row)) for row in rows]
        assert all(width == len(row) for width, row in zip(widths, rows, strict=True) if row)


def test_an_overlong_row_far_down_is_refused(shell):
    shell.write("data.csv", "y,x,g\n" + "3,1.5,abcdefghijklmnopq\n" * 50_000 + "3,1,234,abcde\n4,2,a\n")
    assert "row 50002 has 4 cells" in shell.refusal("fit gaussian data.csv --formula y~x")


@pytest.mark.parametrize(
    "cell", ["+1.5", ".5", "5.", "-0", "1E+3", "2.4703282292062328e-324", "0." + "3" * 40]
)
def test_a_number_is_rounded_as_python_rounds_it(cell):
    numbers = parse_numbers(pd.Series(["1", cell, ""], dtype=str), ".", None)
    np.testing.assert_array_equal(numbers, [1, float(cell), np.nan])


@pytest.mark.parametrize(
    "cell", ["inf", "nan", "0x10", "1_0", "1e", "1d3", "+-1", "++1", ".", "-", "1 2", "1f"]
)
def test_what_is_no_plain_number_is_not_read(cell):
    np.testing.assert_array_equal(parse_numbers(pd.Series(["1", cell], dtype=str), ".", None), [1, np.nan])


@pytest.mark.parametrize(("separator", "mark"), [(",", "."), (",", ","), (";", ","), ("§", ".")])
@pytest.mark.parametrize("columns", [[0], [1], [0, 1]])
def test_cells_are_written_as_csv_and_repr_write_them(separator, mark, columns):
    random = np.random.default_rng(0)
    edges = [0.0, -0.0, 1.0, 1e-4, 1e10, 1e16, np.inf, np.nan]
    floats = np.r_[edges, random.normal(size=1000) * 10.0 ** random.integers(-9, 20, 1000)].tolist()
    text = random.choice([*ODD_CELLS, "a;b", "a§b", "a\rb"], len(floats)).tolist()
    frame = pd.DataFrame({0: floats, 1: pd.array(text, "string")})[columns]
    table = Table("data.csv", ("x",) * len(columns), frame, Layout(separator, mark))
    writing.write_delimited(table, written := io.StringIO(newline=""))

    spelled = [[repr(value).replace(".", mark).replace("nan", "") for value in floats], text]
    expected = []
    for row in [table.header, *zip(*(spelled[column] for column in columns), strict=True)]:
        csv.writer(line := io.StringIO(newline=""), delimiter=separator).writerow(row)
        expected.append(line.getvalue().removesuffix("\r\n") + "\n")
    assert written.getvalue() == "".join(expected)
