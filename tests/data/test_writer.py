import csv
import json

import numpy as np
import openpyxl
import pandas as pd
import pytest

from pct_tf.data.writer import check_output_path, write_predictions
from pct_tf.errors import InputError

NAMES = ["premise", "Label", "score", "predicted_label", "probability_yes", "problem"]


def chunks():
    yield (
        pd.DataFrame({"premise": ["=1+1"], "Label": ["007"], "score": [-2]}),
        pd.DataFrame({"label": ["yes"], "probability_yes": np.float32([0.75]), "problem": [None]}),
    )
    yield (
        pd.DataFrame({"premise": ['雨, "a"\nb'], "Label": ["@x"], "score": ["-1.5"]}, index=[5]),
        pd.DataFrame({"label": [None], "probability_yes": [np.nan], "problem": ["empty"]}),
    )


@pytest.mark.parametrize(("name", "separator"), [("out.csv", ","), ("out.TSV", "\t")])
def test_delimited(name, separator, tmp_path):
    write_predictions(tmp_path / name, chunks())
    with (tmp_path / name).open(encoding="utf-8", newline="") as file:
        assert list(csv.reader(file, delimiter=separator)) == [
            NAMES,
            ["'=1+1", "007", "-2", "yes", "0.75", ""],
            ['雨, "a"\nb', "'@x", "-1.5", "", "", "empty"],
        ]


def test_json_lines_and_workbooks_keep_cells_as_they_are(tmp_path):
    expected = [["=1+1", "007", -2, "yes", 0.75, None], ['雨, "a"\nb', "@x", "-1.5", None, None, "empty"]]
    write_predictions(tmp_path / "out.jsonl", chunks())
    lines = (tmp_path / "out.jsonl").read_bytes().splitlines()
    assert list(map(json.loads, lines)) == [dict(zip(NAMES, row, strict=True)) for row in expected]
    write_predictions(tmp_path / "out.xlsx", chunks())
    sheet = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    assert [list(row) for row in sheet.values] == [NAMES, *expected]
    assert sheet["A2"].data_type == "s"


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl", "out.xlsx"])
def test_a_failure_leaves_the_old_file(name, write, tmp_path):
    def failing():
        yield from chunks()
        raise KeyboardInterrupt

    path = write("old", name)
    with pytest.raises(KeyboardInterrupt):
        write_predictions(path, failing())
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "old"


def test_a_workbook_never_cuts_a_cell(tmp_path):
    with pytest.raises(InputError, match=r"row 2.*32,767"):
        write_predictions(tmp_path / "a.xlsx", [(pd.DataFrame({"a": ["x" * 40_000]}), pd.DataFrame({"label": ["y"]}))])


@pytest.mark.parametrize(("name", "cause"), [("out.txt", r"\.csv, \.tsv"), ("missing/out.csv", "does not exist")])
def test_a_bad_path_is_refused(name, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        check_output_path(tmp_path / name)
