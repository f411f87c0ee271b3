"""Dalli's tables in their own shape: a column for each language, whichever run it was fine-tuned in."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from pct_tf.analysis import PublishedRow, published_rows
from pct_tf.report.counterparts import is_matching, partly_trained
from pct_tf.report.result_types import Result
from pct_tf.report.scoring import mean_of_known
from pct_tf.report.terminal import align, percent
from pct_tf.tasks.presets import PRESETS

_METHODS = {"bilstm": "BiLSTM", "attention": "attention"}
_STAGES = {False: "English training only", True: "fine-tuned"}

VARIANTS = ("merged", "mixed")

Rows = list[list[str]]


def format_dissertation(about: Mapping[str, Any], results: Sequence[Result]) -> str:
    """Tables 4.2 and 4.4 to 4.8, in percent and as means over seeds. `about` is what vectors.json holds."""
    targets, alignments = about["languages"], about.get("alignments")
    languages = ["en", *targets]
    tables = [_table("4.2", targets, _retrieval(alignments, targets) if alignments else []), _english(results)]
    for number in ("4.5", "4.6", "4.7", "4.8"):
        rows = [line for row in published_rows("dalli", number) for line in _inference(row, results, languages)]
        scenarios = dict.fromkeys(row.scenario for row in published_rows("dalli", number) if not row.label)
        floors: list[Any] = [
            (scenario, *each) for scenario in scenarios for each in about["floors"].get(scenario, {}).items()
        ]
        floor_rows = [
            [f"{name}, {scenario}", *(percent(own.get(code)) for code in languages)] for scenario, name, own in floors
        ]
        tables.append(_table(number, languages, rows and rows + floor_rows))
    if any(map(_on_less_data, results)):
        tables.append("Ours were trained or scored on part of the data, so Dalli's figures are for reference only.")
    return "\n\n".join(filter(None, tables))


def system_of(result: Result) -> str:
    """Name what sets a result apart from Dalli's own network, rates and tables. Empty if nothing does."""
    run, settings = result["run"], result["run"].get("settings") or {}
    if is_matching(run):
        return "our network"
    his_dropout = PRESETS[f"dalli-{run['method']}"]["dropout"]
    variant = str(settings.get("vectors")).removesuffix(".vec")
    return ", ".join(
        [variant] * (variant in VARIANTS) + ["our rates"] * (settings.get("dropout", his_dropout) != his_dropout)
    )


def by_language(row: PublishedRow, results: Sequence[Result], system: str = "", tuned: bool = True) -> dict[str, float]:
    """Collect our accuracy for a published row, as a mean over seeds. Each language may come from a run of its own."""
    scores: dict[str, list[float | None]] = {}
    for each in results:
        run, test = each["run"], each["test"]
        is_of_row = (run["method"], test["source"], test["split"], test["scenario"]) == (
            row.method,
            row.dataset,
            "test",
            row.scenario,
        )
        if is_of_row and (system_of(each), bool(run["continued_from"])) == (system, tuned):
            for group, own in each["languages"].items():
                scores.setdefault(group.removeprefix("en-"), []).append(
                    own["per_label"][row.label] if row.label else own["accuracy"]
                )
    return {code: mean for code, own in scores.items() if (mean := mean_of_known(own)) is not None}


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
        rows.append([str(row.method), *(percent(each["nearest_neighbour"]["P@10"]) for each in scores)])
        rows.append(_published(row, languages))
    return [*rows, ["coverage", *(percent(each["coverage"]) for each in scores)]]


def _english(results: Sequence[Result]) -> str:
    rows = []
    for row in published_rows("dalli", "4.4"):
        own = [each for each in results if (each["run"]["method"], each["test"]["source"]) == (row.method, row.dataset)]
        for system, split in dict.fromkeys((system_of(each), each["test"]["split"]) for each in own):
            scores = [each["average"] for each in own if (system_of(each), each["test"]["split"]) == (system, split)]
            name = ", ".join(filter(None, [f"{row.name} {split}", system]))
            rows.append([name, percent(mean_of_known(scores)), _published(row, ["en"])[1]])
    return _table("4.4", ["ours", "Dalli"], rows)


def _inference(row: PublishedRow, results: Sequence[Result], languages: Sequence[str]) -> Rows:
    """Our rows without and with the fine-tuning, and then the published row."""
    rows = []
    for system, tuned in itertools.product(dict.fromkeys(map(system_of, results)), _STAGES):
        if scores := by_language(row, results, system, tuned):
            name = ", ".join(filter(None, [_METHODS[str(row.method)], system, row.scenario, row.label, _STAGES[tuned]]))
            rows.append([name, *(percent(scores.get(code)) for code in languages)])
    return [*rows, _published(row, languages)] if rows else []
