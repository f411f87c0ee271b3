"""Predictions as one HTML page: each sentence of a claim, beside the passages that the model read for it."""

from collections.abc import Iterable, Iterator, Sequence
from html import escape
from pathlib import Path
from typing import Any

import pandas as pd

from pct_tf.storage import replacing
from pct_tf.tasks.task import SUPPORT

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
table { border-collapse: collapse; table-layout: fixed; width: 100%; margin-bottom: 0.6rem; }
td { border-top: 1px solid #e3e3e3; padding: 0.7rem; vertical-align: top; }
td small { display: block; margin: 0; }
td mark { background: none; }
.idle { color: #666; }
.failed td:first-child { background: #fdecea; box-shadow: inset 4px 0 #b3261e; }
.failed mark { background: #ffe9a8; }
small { color: #555; margin-left: 0.6rem; }
</style></head><body><h1>Claims and the passages that were read</h1>
"""


def write_page(path: Path, chunks: Iterable[tuple[pd.DataFrame, pd.DataFrame]]) -> None:
    """Each chunk is the pairs, and their results."""
    rows = (
        row
        for pairs, results in chunks
        for row in pairs.filter(["premise", "hypothesis", "question"]).join(results).to_dict("records")
    )
    with replacing(path) as partial, partial.open("w", encoding="utf-8") as file:
        file.write(_HEAD)
        for number, row in enumerate(rows, 1):
            chances = {name[len("probability_") :]: x for name, x in row.items() if name.startswith("probability_")}
            details, sentences = (
                row["problem"] or _percents(chances) + "; cut to fit" * bool(row["cut"]),
                row.get("sentences"),
            )
            if sentences and not any(each["label"] for each in sentences):
                details = "it claims nothing"
            file.write(f"<section><p>Row {number}: {_verdict(row['label'] or 'no answer', details)}</p>\n")
            if question := row.get("question"):
                file.write(f'<p dir="auto"><i>{escape(question)}</i></p>\n')
            premise = f'<div class="premise">{"".join(_marked(row["premise"], row["passages"]))}</div>'
            if sentences:
                file.write(f"<table>{''.join(_sentence(row, each) for each in sentences)}</table>\n")
                file.write(f"<details><summary>The whole source</summary>{premise}</details></section>\n")
            else:
                file.write(f'<h2 dir="auto">{escape(row["hypothesis"])}</h2>\n{premise}</section>\n')
        file.write("</body></html>\n")


def _percents(chances: dict[str, float]) -> str:
    return ", ".join(f"{label} {value:.0%}" for label, value in chances.items())


def _verdict(label: str, details: str) -> str:
    return f"<strong>{escape(label)}</strong><small>{escape(details)}</small>"


def _sentence(row: dict[str, Any], sentence: dict[str, Any]) -> str:
    """Make a table's row of a sentence, with its verdict and its evidence."""
    text, label = escape(row["hypothesis"][slice(*sentence["span"])]), sentence["label"]
    if not label:
        return f'<tr class="idle"><td dir="auto">{text}</td><td>claims nothing by itself</td></tr>\n'
    failed = label.casefold() not in SUPPORT and bool(SUPPORT & set(map(str.casefold, sentence["probabilities"])))
    evidence = " … ".join(f"<mark>{escape(row['premise'][start:end])}</mark>" for start, end in sentence["passages"])
    return (
        f'<tr class="{"failed" if failed else "passed"}"><td><div dir="auto">{text}</div>'
        f'{_verdict(label, _percents(sentence["probabilities"]))}</td><td class="premise">{evidence}</td></tr>\n'
    )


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
