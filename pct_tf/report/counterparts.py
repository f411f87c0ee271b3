"""Find the published row that reports the same experiment as a result, and list how the two differ."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

from pct_tf.analysis import PAPERS, PublishedRow, published_rows
from pct_tf.report.origins import describe_origin, leak_warning
from pct_tf.report.result_types import Result, RunSummary
from pct_tf.tasks.method import METHODS

FEWSHOT_PRESET = "fewshot"
# Two readings of the paper's few-shot PCT. Where both are present, the first is the default baseline.
PAPER_FEWSHOT_PRESETS = ("authors-fewshot", "paper-fewshot")
# The changes that make a run another experiment of the paper, under the names that published.toml gives them.
_VARIANTS: list[tuple[str, Any, str]] = [
    ("consistency_weight", 0, "no consistency loss"),
    ("prompt", "mask-last", "mask last"),
    ("template_sampling", "proportional", "proportional sampling"),
    ("template_sampling", "inverse", "inverse sampling"),
    ("train_languages", ["all"], "translate-train-all"),
]
_TEST_VARIANTS = {
    ("pct", "source"): "source template",
    ("cloze", "source"): "source template",
    ("dp", "own"): "own templates",
}
# Readers drop pairs without a gold label, which SNLI's official count includes.
WHOLE_SHARE = 0.99


@dataclass(frozen=True)
class Counterpart:
    """A published row, cut to the languages that a result has, with figures from 0 to 1 under its group names."""

    row: PublishedRow
    accuracy: Mapping[str, float]
    average: float
    deviation: float | None
    per_label: Mapping[str, Mapping[str, float]]
    per_label_source: str | None
    # Why the row is shown for reference only, with no difference; None where it corresponds.
    obstacle: str | None


def built_in_method(run: RunSummary) -> str | None:
    """The name of a run's method, or None for a user's method, whatever that is called."""
    return None if run.get("own_method") else run.get("method")


def is_matching(run: RunSummary) -> bool:
    """Whether a word-vector run has our network, and not Dalli's."""
    return bool((run.get("settings") or {}).get("matching"))


def variants(result: Result) -> list[str]:
    """Name the paper's ablations and other variants that apply to a result."""
    run = result["run"]
    changed = run.get("changed") or {}
    names = [name for key, value, name in _VARIANTS if key in changed and changed[key] == value]
    at_test = _TEST_VARIANTS.get((built_in_method(run) or "", result["test"].get("templates") or ""))
    return [*names, at_test] if at_test and run.get("preset") != FEWSHOT_PRESET else names


def unpublished_changes(result: Result) -> list[str]:
    """Name the changed settings that no experiment of the papers changes, but for precision and the share of data."""
    changed, published = result["run"].get("changed") or {}, [(key, value) for key, value, _ in _VARIANTS]
    return [key for key in changed if key not in ("precision", "max_train") and (key, changed[key]) not in published]


def departures(result: Result) -> int:
    """Count the ways in which a result differs from a plain run of its preset."""
    return len(caveats(without_precision(result), None)) + len(variants(result))


def without_precision(result: Result) -> Result:
    """Copy a result, leaving out the precision of its run, which often follows from the machine alone."""
    run = result["run"]
    settings, changed = (
        {key: value for key, value in (each or {}).items() if key != "precision"}
        for each in (run.get("settings"), run.get("changed"))
    )
    return {**result, "run": {**run, "settings": settings, "changed": changed}}


def partly_trained(result: Result) -> bool:
    run = result["run"]
    data = run.get("data") or {}
    whole = (run.get("shots") or 0) * len(result["labels"]) or data.get("official_train_rows")
    if whole and data.get("train_rows") is not None:
        return bool(data["train_rows"] < WHOLE_SHARE * whole)
    return bool((run.get("changed") or {}).get("max_train"))


def sample_size(result: Result) -> int:
    """The number of sampled pairs a language, or 0 with no sample. Short data gives fewer than were asked for."""
    scored = max(group["n"] for group in result["languages"].values())
    return int(min(result["test"].get("sample") or 0, scored))


def model_name(result: Result) -> str | None:
    return PurePath(model).name if (model := result["run"].get("model")) else None


def parent_of(result: Result, results: Sequence[Result]) -> Result | None:
    """Find a result of the earlier run from which this result's run was fine-tuned."""
    name = result["run"].get("continued_from")
    others = [each for each in results if name and each["run"] != result["run"]]
    return next((each for key in ("former_name", "name") for each in others if each["run"].get(key) == name), None)


def find_counterpart(result: Result, parent: Result | None) -> Counterpart | None:
    rows = [row for paper in PAPERS for row in published_rows(paper) if same_experiment(row, result)]
    row = next((row for row in rows if row.label is None), None)
    if row is None or not (accuracy := _by_group(row, result)):
        return None
    whole = len(accuracy) == len(row.accuracy)
    deviation = next((each.deviation for each in rows if each.deviation is not None and whole), None)
    by_label = {each.label: each for each in rows if each.label}
    return Counterpart(
        row,
        accuracy,
        average=row.average / 100 if whole and row.average else sum(accuracy.values()) / len(accuracy),
        deviation=None if deviation is None else deviation / 100,
        per_label={label: _by_group(each, result) for label, each in by_label.items()},
        per_label_source=next((each.source for each in by_label.values()), None),
        obstacle=_obstacle(row, result, parent),
    )


def caveats(result: Result, counterpart: Counterpart | None) -> list[str]:
    """List what a reader must know before quoting the result's figures, in a sentence each."""
    run, test = result["run"], result["test"]
    data, notes = run.get("data") or {}, []
    if own := run.get("own_method"):
        settings = f", with {describe_settings(own['settings'])}" if own.get("settings") else ""
        notes.append(f"The method {run['method']} is the class {own['class']}{settings}.")
    if own or run.get("trained_templates"):
        notes.append(_templates_note(result))
    if test.get("code"):
        notes.append("Its code was edited between training and this score.")
    if run.get("by_hand"):
        notes.append("Trained outside a run and then imported, so its recipe is unknown.")
    if edits := run.get("prompt_edits"):
        notes.append(f"The task changes the built-in prompt: {', '.join(edits)}.")
    if origin := run.get("origin"):
        notes += filter(None, [describe_origin(origin), leak_warning(origin, test)])
    if size := sample_size(result):
        notes.append(f"Scored on a sample of {size:,} pairs a language.")
    if test.get("complete") is False:
        notes.append("The test data had fewer rows than the official split.")
    if partly_trained(result):
        official = f" of {data['official_train_rows']:,}" if data.get("official_train_rows") else ""
        notes.append(f"Partial training data: {data.get('train_rows') or 0:,}{official} pairs.")
    if changed := run.get("changed"):
        notes.append(f"Changed from {run.get('preset') or 'the defaults'}: {describe_settings(changed)}.")
    if run.get("preset") == "paper-pawsx":
        notes.append("paper-pawsx is the recipe of the authors' PAWS-X script. The paper gives none of its own.")
    if run.get("continued_from"):
        notes.append(f"Fine-tuned from {run['continued_from']}.")
    if test.get("calibrated"):
        notes.append("Calibrated on unlabelled text in each language, which the papers do not use.")
    if threshold := test.get("threshold"):
        notes.append(
            f"The label {threshold['label']} is answered from a probability of {threshold['probability']:.4g}."
        )
    if test.get("answers") == "vocabulary":
        notes.append("Answers came from the whole vocabulary, so a word that is no label word is an error.")
    if counterpart is None:
        return notes
    row = counterpart.row
    if run.get("preset") not in row.presets:
        published = " or ".join(row.presets)
        notes.append(f"The preset is {run.get('preset') or 'the default'}; the published recipe is {published}.")
    if counterpart.obstacle:
        notes.append(f"{row.source} is shown for reference only: {counterpart.obstacle}.")
    elif not len(row.accuracy) == len(counterpart.accuracy) == len(result["languages"]):
        notes.append(f"The published figure and the difference cover only {', '.join(counterpart.accuracy)}.")
    if test.get("split") != "test":
        notes.append(f"Scored on the {test.get('split')} split; {row.source} does not name its split.")
    return notes


def tested_in(result: Result) -> str | None:
    """Say which templates asked the test pairs. None for a method that has no template."""
    run = result["run"]
    if (method := METHODS.get(built_in_method(run) or "")) and not method.has_mask:
        return None
    trained = f"the templates of {', '.join(run.get('trained_templates', ()))}"
    by_name = {"own": "each language's own template", "source": "the source template", "trained": trained}
    return by_name.get(result["test"].get("templates") or "")


def _templates_note(result: Result) -> str:
    trained = result["run"].get("trained_templates")
    if trained and result["test"].get("templates") == "own":
        return f"Tested in each language's own template, though it trained only in that of {', '.join(trained)}."
    return f"Tested in {tested_in(result)}{', as it trained in no other' if trained else ''}."


def describe_settings(settings: Mapping[str, Any]) -> str:
    shown = {key: value if isinstance(value, str) else json.dumps(value) for key, value in settings.items()}
    return ", ".join(f"{key}={value}" for key, value in shown.items())


def same_experiment(row: PublishedRow, result: Result) -> bool:
    run, test = result["run"], result["test"]
    # The `fewshot` preset is measured against the paper's best at the same K, whichever method it builds on.
    # Table 5 lists the run with no KL term under PCT.
    is_ablation = run.get("method") == "cloze" and (run.get("changed") or {}).get("consistency_weight") == 0
    method = "pct" if is_ablation or (run.get("preset") == FEWSHOT_PRESET and run.get("shots")) else run.get("method")
    ours = (method, model_name(result), run.get("shots"), test.get("source"), test.get("scenario", "transfer"))
    if (
        built_in_method(run) is None
        or run.get("origin")
        or is_matching(run)
        or ours != (row.method, row.model, row.shots, row.dataset, row.scenario)
    ):
        return False
    if variants(result) != ([row.variant] if row.variant else []):
        return False
    if run.get("task") != ("pawsx" if row.dataset == "pawsx" else "xnli"):
        return False
    if test.get("split") != "test" and row.dataset not in ("snli", "multinli"):
        return False
    if run.get("continued_from"):
        return row.fine_tuned
    return _trained_for(row, result)


def _trained_for(row: PublishedRow, result: Result) -> bool:
    # XNLI's English training set is MultiNLI's.
    sources = ("xnli", "multinli") if row.dataset in ("xnli", "multinli") else (row.dataset,)
    return (result["run"].get("data") or {}).get("source") in sources


def _obstacle(row: PublishedRow, result: Result, parent: Result | None) -> str | None:
    if not result["run"].get("continued_from"):
        if partly_trained(result):
            return "it comes from the whole training set"
        return "it comes from a fine-tuned model" if row.fine_tuned else None
    if parent is None:
        return "the run that was fine-tuned is not in this report, so its training data is unknown"
    if partly_trained(parent) or parent["run"].get("shots") or not _trained_for(row, parent):
        return "it comes from a model first trained on the whole of MultiNLI"
    return None


def _by_group(row: PublishedRow, result: Result) -> dict[str, float]:
    """A group of the cross scenario, such as en-fr, is published under its hypothesis's language."""
    languages = {
        group: group.removeprefix("en-") if row.scenario == "cross" else group for group in result["languages"]
    }
    return {group: row.accuracy[language] / 100 for group, language in languages.items() if language in row.accuracy}
