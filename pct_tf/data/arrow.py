"""Parquet and Arrow files, and the folder that a Hugging Face dataset's `save_to_disk` writes."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from pct_tf.data.grid import Grid, Row
from pct_tf.data.text_files import Blob, file_blob
from pct_tf.errors import InputError

# How each format starts.
STARTS = (b"PAR1\x15", b"ARROW1", b"\xff\xff\xff\xff")
_BATCH_ROWS = 2048


def read_saved_dataset(folder: Path) -> Grid:
    if (folder / "dataset_dict.json").is_file():
        splits = sorted(str(path.parent) for path in folder.glob("*/state.json"))
        raise InputError(f"{folder} holds a dataset's splits. Name one: {', '.join(splits)}.")
    try:
        names = [
            Path(each["filename"]).name for each in json.loads((folder / "state.json").read_bytes())["_data_files"]
        ]
    except (OSError, LookupError, TypeError, ValueError):
        names = []
    if not names:
        raise InputError(f"{folder} is a folder, and no saved dataset. Name a file of pairs.")
    return read_arrow(str(folder), [file_blob(folder / name) for name in names])


def read_arrow(name: str, blobs: Sequence[Blob]) -> Grid:
    """Read files of one schema, one after another."""

    def rows() -> Iterator[Row]:
        place = 1
        for blob in blobs:
            with _opened(blob) as (_, batches):
                for batch in batches:
                    yield from enumerate(zip(*(column.to_pylist() for column in batch.columns), strict=True), place)
                    place += batch.num_rows

    with _opened(blobs[0]) as (schema, _):
        pass
    try:
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        class_names = {column: kind["names"] for column, kind in features.items() if "names" in kind}
    except (TypeError, KeyError, ValueError, AttributeError):
        class_names = {}
    return Grid(name, schema.names, rows(), {"format": _format(blobs[0])}, "row", class_names=class_names)


def _format(blob: Blob) -> str:
    return "Parquet" if blob.start(4) == b"PAR1" else "Arrow"


@contextmanager
def _opened(blob: Blob) -> Iterator[tuple[pa.Schema, Iterable[pa.RecordBatch]]]:
    with blob.open() as file:
        try:
            if _format(blob) == "Parquet":
                # Without these two settings, a whole row group is held in memory.
                table = pq.ParquetFile(file, buffer_size=2**16, pre_buffer=False)
                yield table.schema_arrow, table.iter_batches(_BATCH_ROWS, use_threads=False)
            elif blob.start(6) == b"ARROW1":
                whole = pa.ipc.open_file(file)
                yield whole.schema, map(whole.get_batch, range(whole.num_record_batches))
            else:
                stream = pa.ipc.open_stream(file)
                yield stream.schema, stream
        except (pa.ArrowException, OSError, UnicodeError) as error:
            cause = f"a damaged or cut {_format(blob)} file ({error!s:.80})"
            raise InputError(f"{blob.name} is {cause}. Get it again.") from error
