"""Any source of pairs, opened as a grid. A file's format is told from its content, not its name."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from pct_tf.data import arrow
from pct_tf.data import options as limits
from pct_tf.data.delimited import read_delimited
from pct_tf.data.grid import Grid
from pct_tf.data.json_records import grid_from_records, looks_like_json, read_json
from pct_tf.data.options import ReadOptions
from pct_tf.data.text_files import Blob, file_blob, open_text, unpacked
from pct_tf.errors import InputError

# A path, "-", a DataFrame, a list of dicts or a Hugging Face dataset.
Source = Any

_UNSUPPORTED = {
    b"\xd0\xcf\x11\xe0": "an old .xls workbook, or one with a password",
    b"%PDF-": "a PDF",
    b"BZh9": "packed with bzip2",
    b"\xfd7zXZ": "packed with xz",
    b"\x28\xb5\x2f\xfd": "packed with zstd",
    b"\x80\x04\x95": "a pickle, which could run code",
    b"\x80\x05\x95": "a pickle, which could run code",
}


def open_grid(source: Source, options: ReadOptions) -> Grid:
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        if path.is_dir():
            return arrow.read_saved_dataset(path)
        if not path.exists() and str(source) != "-":
            raise InputError(f"{path} does not exist. Check the path.")
        source = file_blob(path)
    return _file_grid(source, options) if isinstance(source, Blob) else _memory_grid(source, options)


def _file_grid(blob: Blob, options: ReadOptions) -> Grid:
    start = blob.start(64)
    if start.startswith(arrow.STARTS):
        return arrow.read_arrow(blob.name, [blob])
    if start.startswith(b"PK\x03\x04"):
        from pct_tf.data.workbook import read_workbook  # openpyxl is slow to import

        return read_workbook(blob, options)
    if start.startswith(b"version https://git-lfs"):
        raise InputError(f"{blob.name} is a Git LFS pointer, not the data. Run `git lfs pull` in its repository.")
    for mark, kind in _UNSUPPORTED.items():
        if start.startswith(mark):
            raise InputError(f"{blob.name} is {kind}. Save it as CSV, TSV, JSON Lines, Parquet or xlsx.")
    return _text_grid(unpacked(blob), options)


def _text_grid(blob: Blob, options: ReadOptions) -> Grid:
    with blob.open() as file:
        if blob.compression and file.seek(limits.MAX_UNPACKED_BYTES) and file.read(1):
            raise InputError(
                f"{blob.name} unpacks to more than the limit of {limits.MAX_UNPACKED_BYTES:,} bytes. "
                "If that is its true size, unpack it first."
            )
    text = open_text(blob, options.encoding)
    try:
        grid = (read_json if looks_like_json(text) else read_delimited)(text, options)
    except InputError:
        if not blob.name.lower().removesuffix(".gz").endswith((".json", ".jsonl", ".ndjson")):
            raise
        grid = read_json(text, options)  # for an error that speaks of JSON
    grid.form |= {"compression": blob.compression or "", "encoding": text.encoding}
    return grid


def _memory_grid(source: Source, options: ReadOptions) -> Grid:
    if isinstance(source, pd.DataFrame):
        rows = enumerate(source.itertuples(index=False, name=None), 1)
        return Grid("the DataFrame", [str(name) for name in source.columns], rows, {"format": "DataFrame"}, "row")
    if isinstance(source, Mapping):
        if source and all(hasattr(split, "column_names") for split in source.values()):
            raise InputError(f"the dataset has the splits {', '.join(source)}. Pass one of them.")
        raise InputError("expected a list of pairs, and got one dict. Put it in a list, or make a DataFrame of it.")
    if columns := getattr(source, "column_names", None):
        features = getattr(source, "features", None) or {}
        class_names = {name: kind.names for name, kind in features.items() if getattr(kind, "names", None)}
        records = ((place, [record[name] for name in columns]) for place, record in enumerate(source, 1))
        return Grid("the dataset", list(columns), records, {"format": "dataset"}, "row", class_names=class_names)
    if not isinstance(source, Iterable) or isinstance(source, bytes):
        raise InputError(f"expected a path, a DataFrame, a list of dicts or a dataset, not {type(source).__name__}.")
    items = list(source)
    if items and isinstance(items[0], list | tuple):
        return _tuple_grid(items)
    return grid_from_records("the list", lambda: enumerate(items, 1), {"format": "list"}, "item", options)


def _tuple_grid(items: list[Any]) -> Grid:
    for place, item in enumerate(items, 1):
        if not isinstance(item, list | tuple) or len(item) != len(items[0]) or len(item) not in (2, 3):
            raise InputError(f"the list, item {place}: expected (premise, hypothesis) or the same with a label.")
    columns = ["premise", "hypothesis", "label"][: len(items[0])]
    return Grid("the list", columns, enumerate(items, 1), {"format": "list"}, "item")
