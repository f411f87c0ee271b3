"""Tables as plain text."""

import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

from pct_tf.report.result_types import Result
from pct_tf.report.scoring import COLLAPSED_SHARE, collapsed_groups

NO_LABEL_HEADING = "(no label)"
COLLAPSE_MARK = "†"
COLLAPSE_KEY = (
    f"{COLLAPSE_MARK} At least {COLLAPSED_SHARE:.0%} of a language's pairs got the same answer, so its accuracy "
    "shows little more than how common that label is."
)


def percent(share: float | None) -> str:
    return "-" if share is None else f"{100 * share:.1f}"


def percent_range(interval: Sequence[float]) -> str:
    return f"{percent(interval[0])} to {percent(interval[1])}"


def one_line(text: str) -> str:
    """Replace line breaks and control characters, which would break a table or drive a terminal, with spaces."""
    return "".join(" " if unicodedata.category(each) in ("Cc", "Zl", "Zp") else each for each in text)


def align(rows: Sequence[Sequence[str]], text_columns: int = 1) -> str:
    """Pad cells into columns. The first `text_columns` are aligned left, and the others, of numbers, right."""
    cells = [[one_line(cell) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    lines = []
    for row in cells:
        gaps = [" " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)]
        padded = [cell + gaps[i] if i < text_columns else gaps[i] + cell for i, cell in enumerate(row)]
        lines.append("  ".join(padded).rstrip())
    return "\n".join(lines)


def format_scores(result: Result) -> str:
    """Lay out the tables that `pct evaluate` prints, from what `score` or `make_result` returned."""
    labels, languages = result["labels"], result["languages"]
    collapsed = collapsed_groups(result)

    def row(name: str, pairs: int, accuracy: float, scores: Mapping[str, Any]) -> list[str]:
        shares = [scores["macro_f1"], *(scores["per_label"][label] for label in labels)]
        return [name, f"{pairs:,}", percent(accuracy), percent_range(scores["interval"]), *map(percent, shares)]

    rows = [["language", "n", "accuracy", "95% interval", "macro-F1", *labels]]
    for group, scores in languages.items():
        name = f"{group} {COLLAPSE_MARK}" if group in collapsed else group
        rows.append(row(name, scores["n"], scores["accuracy"], scores))
    rows.append(row("average", sum(scores["n"] for scores in languages.values()), result["average"], result))
    confusion = [["true \\ predicted", *labels, NO_LABEL_HEADING][: len(result["confusion"][0]) + 1]]
    for label, counts in zip(labels, result["confusion"], strict=True):
        confusion.append([label, *(f"{count:,}" for count in counts)])
    key = "In percent. Under each label: the share of its pairs that were answered rightly."
    key += f"\n{COLLAPSE_KEY}" if collapsed else ""
    return "\n\n".join([_pooled_table(result), f"{align(rows)}\n{key}", align(confusion), *_coverage_table(result)])


def _pooled_table(result: Result) -> str:
    pooled, areas = result["pooled"], result.get("auc") or {}
    rows = [["label", "precision", "recall", "AUC"]]
    for label in result["labels"]:
        rows.append([label, *map(percent, (pooled["precision"][label], pooled["per_label"][label], areas.get(label)))])
    overall = f"All pairs together: accuracy {percent(pooled['accuracy'])}, macro-F1 {percent(pooled['macro_f1'])}."
    return f"{overall}\n{align(rows)}\nIn percent. AUC is a mean over languages."


def _coverage_table(result: Result) -> list[str]:
    if "coverage" not in result:
        return []
    unsure = [["pairs answered", "least probability", "accuracy"]]
    for row in result["coverage"]:
        unsure.append([percent(row["answered"]), f"{row['least_probability']:.3f}", percent(row["accuracy"])])
    key = "Accuracy over all languages, as the pairs whose answer has the lowest probability are set aside."
    return [f"{align(unsure, 0)}\n{key}"]


def _width(text: str) -> int:
    spacing = [each for each in text if unicodedata.category(each) not in ("Mn", "Me", "Cf")]
    return sum(2 if unicodedata.east_asian_width(each) in "WF" else 1 for each in spacing)
