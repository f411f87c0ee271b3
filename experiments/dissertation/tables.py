"""Dalli's tables in their own shape: a column for each language, whichever run it was fine-tuned in."""

from collections.abc import Mapping, Sequence
from typing import Any

from pct_tf.analysis import PublishedRow, published_rows
from pct_tf.report.counterparts import partly_trained
from pct_tf.report.result_types import Result
from pct_tf.report.scoring import mean_of_known
from pct_tf.report.terminal import align, percent

_METHODS = {"bilstm": "BiLSTM", "attention": "attention"}
_STAGES = {False: "English training only", True: "fine-tuned"}

Rows = list[list[str]]


def format_dissertation(alignments: Mapping[str, Mapping[str, Any]], results: Sequence[Result]) -> str:
    """Tables 4.2 and 4.4 to 4.8, in percent and as means over seeds. `alignments` is by aligner, then language."""
    targets = list(next(iter(alignments.values())))
    languages = ["en", *targets]
    tables = [_table("4.2", targets, _retrieval(alignments, targets)), _english(results)]
    for number in ("4.5", "4.6", "4.7", "4.8"):
        rows = [line for row in published_rows("dalli", number) for line in _inference(row, results, languages)]
        tables.append(_table(number, languages, rows))
    if any(map(_on_less_data, results)):
        tables.append("Ours were trained or scored on part of the data, so Dalli's figures are for reference only.")
    return "\n\n".join(filter(None, tables))


def _on_less_data(result: Result) -> bool:
    """Whether a result used part of the data. The pairs that fine-tuning always holds out do not count."""
    partial = not result["run"]["continued_from"] and partly_trained(result)
    return bool(partial or result["test"].get("sample") or result["test"].get("complete") is False)


def _table(number: str, header: Sequence[str], rows: Rows) -> str:
    title = published_rows("dalli", number)[0].title
    return f"Table {number}: {title}\n{align([['', *header], *rows], 1)}" if rows else ""


def _published(row: PublishedRow, languages: Sequence[str]) -> list[str]:
    return ["  Dalli", *(f"{row.accuracy[code]:.1f}" if code in row.accuracy else "-" for code in languages)]


def _retrieval(alignments: Mapping[str, Mapping[str, Any]], languages: Sequence[str]) -> Rows:
    rows = []
    for row in published_rows("dalli", "4.2"):
        scores = [alignments[str(row.method)][code]["retrieval"] for code in languages]
        for key, name in (("csls", "CSLS"), ("nearest_neighbour", "nearest neighbour")):
            rows.append([f"{row.method}, {name}", *(percent(each[key]["P@10"]) for each in scores)])
        rows.append(_published(row, languages))
    return [*rows, ["coverage", *(percent(each["coverage"]) for each in scores)]]


def _english(results: Sequence[Result]) -> str:
    rows = []
    for row in published_rows("dalli", "4.4"):
        own = [each for each in results if (each["run"]["method"], each["test"]["source"]) == (row.method, row.dataset)]
        for split in dict.fromkeys(each["test"]["split"] for each in own):
            accuracy = mean_of_known([each["average"] for each in own if each["test"]["split"] == split])
            rows.append([f"{row.name} {split}", percent(accuracy), _published(row, ["en"])[1]])
    return _table("4.4", ["ours", "Dalli"], rows)


def _inference(row: PublishedRow, results: Sequence[Result], languages: Sequence[str]) -> Rows:
    """Our rows without and with the fine-tuning, and then the published row."""
    experiment, rows = (row.method, row.dataset, row.scenario), []
    for tuned, stage in _STAGES.items():
        scores = [
            (group, own["per_label"][row.label] if row.label else own["accuracy"])
            for each in results
            if (each["run"]["method"], each["test"]["source"], each["test"]["scenario"]) == experiment
            and bool(each["run"]["continued_from"]) == tuned
            for group, own in each["languages"].items()
        ]
        if scores:
            name = ", ".join(filter(None, [_METHODS[str(row.method)], row.scenario, row.label, stage]))
            means = (mean_of_known([score for code, score in scores if code == wanted]) for wanted in languages)
            rows.append([name, *map(percent, means)])
    return [*rows, _published(row, languages)] if rows else []
