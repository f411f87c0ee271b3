"""Any table of text that a common library writes reads back the same."""

import csv
import gzip
import io

import openpyxl
import pandas as pd
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from pct_tf.data.options import ReadOptions
from pct_tf.data.reader import read_pairs
from pct_tf.errors import InputError

HEADER = ["premise", "hypothesis", "label"]
AWKWARD = st.sampled_from([*'"""\',,;|\t\t\n\n \\=#{[a', '""', "NA", "1.0", "é", "雨", "\u2028", "\x85", "\ufeff"])


def tables(pieces):
    text = st.lists(pieces, min_size=1, max_size=6).map("".join).filter(lambda text: text.replace("\ufeff", "").split())
    return st.lists(st.tuples(text, text, st.sampled_from("012")).map(list), min_size=1, max_size=4)


ANY = tables(AWKWARD | AWKWARD | st.sampled_from(["\r", "\r\n"]) | st.characters(categories=["L", "P", "S", "N"]))


def examples(count):
    return settings(
        max_examples=count, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
    )


def read_back(path, task):
    try:
        table = read_pairs(path, task, ReadOptions(label_order=task.labels))
    except InputError as error:
        # The one doubt that is allowed, a cell whose lines look like whole rows, names the flag that settles it.
        assert "quoting='csv'" in str(error)
        table = read_pairs(path, task, ReadOptions(label_order=task.labels, quoting="csv"))
    return [[pair.premise, pair.hypothesis, str(pair.label)] for pair in table.itertuples()]


@examples(200)
@given(
    rows=ANY,
    separator=st.sampled_from(",\t\t;|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    packed=st.booleans(),
)
def test_the_csv_module(rows, separator, quoting, encoding, packed, write, xnli):
    text = io.StringIO(newline="")
    csv.writer(text, delimiter=separator, quoting=quoting).writerows([HEADER, *rows])
    content = text.getvalue().encode(encoding)
    assert read_back(write(gzip.compress(content) if packed else content), xnli) == rows


@examples(80)
@given(rows=tables(AWKWARD), form=st.sampled_from(["csv", "tsv", "jsonl", "json", "parquet"]), index=st.booleans())
def test_pandas(rows, form, index, tmp_path, xnli):
    frame, path = pd.DataFrame(rows, columns=HEADER), tmp_path / f"pairs.{form}"
    if form == "parquet":
        frame.to_parquet(path, index=index)
    elif form.startswith("json"):
        frame.to_json(path, orient="records", lines=form == "jsonl", force_ascii=index)
    else:
        frame.to_csv(path, sep="," if form == "csv" else "\t", index=index)
    assert read_back(path, xnli) == rows


@examples(25)
@given(rows=tables(AWKWARD))
def test_openpyxl(rows, tmp_path, xnli):
    book = openpyxl.Workbook()
    for row in [HEADER, *rows]:
        book.active.append(row)
    book.save(tmp_path / "pairs.xlsx")
    assert read_back(tmp_path / "pairs.xlsx", xnli) == rows
