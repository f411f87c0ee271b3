"""Predictions as one HTML page: each claim, and its premise with the passages marked that the model read."""

from collections.abc import Iterable, Iterator, Sequence
from html import escape
from pathlib import Path

import pandas as pd

from pct_tf.storage import replacing

# A longer stretch between two passages is folded away.
_CONTEXT = 200
_HEAD = """\
<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>pct predict</title><style>
body { font: 15px/1.5 system-ui, sans-serif; color: #1a1a1a; max-width: 52rem; margin: 2rem auto; padding: 0 1rem; }
section { border-top: 1px solid #ccc; padding: 0.5rem 0 1.2rem; overflow-wrap: anywhere; }
h2 { font-size: 1.1rem; margin: 0.6rem 0; }
.premise { white-space: pre-wrap; unicode-bidi: plaintext; color: #555; background: #f7f7f7; padding: 0.7rem; }
mark { background: #ffe9a8; color: #1a1a1a; }
summary { color: #005a8e; cursor: pointer; }
small { color: #555; margin-left: 0.6rem; }
</style></head><body><h1>Claims and the passages that were read</h1>
"""


def write_page(path: Path, chunks: Iterable[tuple[pd.DataFrame, pd.DataFrame]]) -> None:
    """Each chunk is the pairs, and their results."""
    rows = (
        row for pairs, results in chunks for row in pairs[["premise", "hypothesis"]].join(results).to_dict("records")
    )
    with replacing(path) as partial, partial.open("w", encoding="utf-8") as file:
        file.write(_HEAD)
        for number, row in enumerate(rows, 1):
            chances = (
                f"{name.removeprefix('probability_')} {value:.0%}"
                for name, value in row.items()
                if name.startswith("probability_")
            )
            details = row["problem"] or ", ".join(chances) + "; cut to fit" * bool(row["cut"])
            premise = "".join(_marked(row["premise"], row["passages"]))
            file.write(
                f'<section><h2 dir="auto">{escape(row["hypothesis"])}</h2>\n'
                f"<p>Row {number}: <strong>{escape(row['label'] or 'no answer')}</strong>"
                f"<small>{escape(details)}</small></p>\n"
                f'<div class="premise">{premise}</div></section>\n'
            )
        file.write("</body></html>\n")


def _marked(text: str, passages: Sequence[Sequence[int]]) -> Iterator[str]:
    done = 0
    for start, end in [*passages, (len(text), len(text))]:
        between = text[done:start]
        if passages and len(between) > _CONTEXT:
            yield f"<details><summary>{len(between):,} characters</summary>{escape(between.strip())}</details>"
        else:
            yield escape(between)
        yield f"<mark>{escape(text[start:end])}</mark>" * (end > start)
        done = end
