"""Time and peak memory of `pct data check` on a million rows, in each format that grows that large.

    python -m experiments.benchmarks.reading

It takes a minute or two and 300 MB of temporary disk. The target is under 30 s a format.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

FORMATS = ("csv", "tsv", "jsonl", "parquet")
BLOCK_ROWS = 20_000
WORDS = ["the", "station", "closed,", "early", "because", "it", "rained", "café", "дождь", "今天", "we", "stayed"]

# The command in a process of its own, which then reports its peak.
COMMAND = """
import sys
from pct_tf.cli.main import main
from pct_tf.training.runtime import peak_memory_gb
status = main(sys.argv[1:])
print(peak_memory_gb())
sys.exit(status)
"""


def make_block() -> pd.DataFrame:
    """Pairs about as long as XNLI's, a tenth of them with a quotation."""
    random = np.random.default_rng(0)
    premises = [" ".join(words) for words in random.choice(WORDS, (BLOCK_ROWS, 18))]
    return pd.DataFrame(
        {
            "premise": [text if row % 10 else f'She said "{text}"' for row, text in enumerate(premises)],
            "hypothesis": [" ".join(words) for words in random.choice(WORDS, (BLOCK_ROWS, 9))],
            "label": random.choice(["entailment", "neutral", "contradiction"], BLOCK_ROWS),
            "language": random.choice(["en", "fr", "ru", "zh"], BLOCK_ROWS),
        }
    )


def write_pairs(path: Path, block: pd.DataFrame, copies: int) -> None:
    if path.suffix == ".parquet":
        pq.write_table(pa.concat_tables([pa.Table.from_pandas(block)] * copies), path, use_dictionary=False)
        return
    separator = "\t" if path.suffix == ".tsv" else ","
    if path.suffix == ".jsonl":
        header, body = "", block.to_json(orient="records", lines=True, force_ascii=False)
    else:
        header, body = separator.join(block.columns) + "\n", block.to_csv(sep=separator, index=False, header=False)
    with path.open("w", encoding="utf-8", newline="") as file:
        file.writelines([header, *[body] * copies])


def measure(rows: int = 1_000_000) -> dict[str, float]:
    block, figures = make_block(), {}
    for form in FORMATS:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / f"pairs.{form}"
            write_pairs(path, block, rows // BLOCK_ROWS)
            command = [sys.executable, "-c", COMMAND, "data", "check", str(path), "--task", "xnli"]
            start = time.perf_counter()
            report = subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stdout
            figures[f"{form}_seconds"] = round(time.perf_counter() - start, 1)
        if f"{rows:,} usable" not in report:
            raise RuntimeError(f"not every row was read:\n{report}")
        figures[f"{form}_peak_gb"] = float(report.split()[-1])
    return figures


if __name__ == "__main__":
    print(json.dumps(measure(), indent=2))
