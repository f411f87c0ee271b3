"""The rules that turn stored results into a verdict on each claim."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import Any

import numpy as np
import scipy

from experiments.dissertation.tables import system_of
from experiments.reproduction.claims import Claim, Experiment
from experiments.reproduction.evidence import Evidence
from pct_tf.analysis import PublishedRow
from pct_tf.data.catalog import MUSE_LANGUAGES
from pct_tf.report import counterparts
from pct_tf.report.comparisons import compare
from pct_tf.report.systems import System

HOLDS, FAILS, NOT_SHOWN, NOT_RUN = "holds", "fails", "not shown", "not run"
# In points of accuracy: how far short a score may fall, the widest half of its interval, and a gain that is none.
_TOLERANCE, _WIDEST, _NO_GAIN = 2.0, 3.0, 0.5
_LEAST_MIXING = 0.5
_PAPERS_SEEDS = {"qi": 5, "dalli": 1}
# The fewest seeds of each experiment with which a rule can say `holds`.
# On XNLI's 5,010 test pairs a language, a lower accuracy is guessing.
_CHANCE = 0.36
LEAST_SEEDS = {"reaches": 1, "beats": 2, "does not beat": 2, "steady": 3, "mixes": 1, "leads": 1}
RULES = {
    "reaches": f"A score holds if it is at most {_TOLERANCE:g} points under the published one, with an interval of at "
    f"most ±{_WIDEST:g}. It fails if its whole interval is lower than that, from the whole training set and two seeds.",
    "beats": "A win holds if the interval of the difference is above zero, and fails if it is below. It needs two "
    "seeds a side.",
    "does not beat": f"That one system does not beat another holds if the interval of its gain is under {_NO_GAIN:g}, "
    "and otherwise fails if the interval is above zero.",
    "steady": f"Steadiness holds if the deviation over three seeds or more is at most twice the published one, or "
    f"{_NO_GAIN:g} more. It fails if its whole interval is higher.",
    "mixes": f"Figure 3 holds if language mixing under PCT is above DP's and at least {_LEAST_MIXING:g}, for both "
    "Arabic and Urdu. It fails if, from the whole training set, that is so for neither.",
    "leads": "One of Dalli's rows leads another if the interval of their difference over three languages or more is "
    "above zero, and fails to if it is below.",
}


@dataclass(frozen=True)
class Verdict:
    """Figures are in points: a score, a difference between two, or a deviation. Figure 3's is a language mixing."""

    claim: Claim
    verdict: str = NOT_RUN
    ours: float | None = None
    interval: Sequence[float] | None = None
    # Of each experiment.
    seeds: Sequence[int] = ()
    # How the evidence falls short of the paper's.
    notes: Sequence[str] = ()
    runs: Sequence[str] = ()

    @property
    def published(self) -> float | None:
        rows = [experiment.published for experiment in self.claim.experiments]
        if self.claim.rule == "leads":
            first, second = (row.accuracy for row in rows)
            gaps = [first[code] - second[code] for code in first if code in second and code != "en"]
            return None if self.claim.variant else float(np.mean(gaps))
        if self.claim.rule in ("steady", "mixes"):
            return rows[0].deviation if self.claim.rule == "steady" else None
        return average_of(rows[0]) - sum(map(average_of, rows[1:]))

    def to_json(self) -> dict[str, Any]:
        claim = self.claim
        return {
            "id": claim.id,
            "source": claim.source,
            "claim": claim.says,
            "rule": claim.rule,
            "verdict": self.verdict,
            "published": None if self.published is None else round(self.published, 2),
            "ours": None if self.ours is None else round(self.ours, 2),
            "interval": self.interval and [round(each, 2) for each in self.interval],
            "seeds": list(self.seeds),
            "notes": list(self.notes),
            "runs": list(self.runs),
        }


def judge(claim: Claim, evidence: Evidence) -> Verdict:
    if claim.rule in ("mixes", "leads"):
        return (_mixes if claim.rule == "mixes" else _leads)(claim, evidence)
    if (found := evidence.best(*claim.experiments)) is None:
        return Verdict(claim)
    systems = found[1]
    verdict, ours, interval = _RULES[claim.rule](claim.experiments[0].published, *systems)
    seeds = [len(system.results) for system in systems]
    notes = [note for pair in zip(claim.experiments, systems, strict=True) for note in shortfalls(*pair)]
    if min(seeds) < LEAST_SEEDS[claim.rule]:
        notes.insert(0, f"Cannot be judged with fewer than {LEAST_SEEDS[claim.rule]} seeds of each system.")
    elif min(seeds) < _PAPERS_SEEDS[claim.paper]:
        notes.insert(0, f"From fewer seeds than the paper's {_PAPERS_SEEDS[claim.paper]}.")
    if any(each.preset not in each.published.presets for each in claim.experiments):
        notes.append("The published figure is against the baseline's own recipe.")
    runs = [name for system in systems for name in system.run_names]
    return Verdict(claim, verdict, ours, interval, seeds, list(dict.fromkeys(notes)), runs)


def shortfalls(experiment: Experiment, system: System) -> list[str]:
    """Say how a system's data, model and recipe differ from the paper's."""
    result = system.results[0]
    notes = _training_shortfalls(system.run.get("data") or {}) if _is_partial(system) else []
    if size := counterparts.sample_size(result):
        notes.append(f"Tested on a sample of {size:,} pairs a language.")
    elif result["test"].get("complete") is False:
        notes.append("Tested on fewer pairs than the official test set has.")
    notes += _model_shortfalls(experiment)
    if experiment.preset == "paper-pawsx":
        notes.append("Trained by paper-pawsx, the recipe of the authors' script. The paper gives none for PAWS-X.")
    return notes


def average_of(row: PublishedRow) -> float:
    return row.average or float(np.mean(list(row.accuracy.values())))


def _training_shortfalls(data: dict[str, Any]) -> list[str]:
    whole = f" of {data['official_train_rows']:,}" if data.get("official_train_rows") else ""
    return [f"Trained on a share of the data: {data.get('train_rows') or 0:,}{whole} pairs."]


def _model_shortfalls(experiment: Experiment) -> list[str]:
    ours, theirs = experiment.model and PurePath(experiment.model).name, experiment.published.model
    return [f"Trained from {ours}, in place of {theirs}."] if ours != theirs else []


def _is_partial(system: System) -> bool:
    return counterparts.partly_trained(system.results[0])


# A verdict, our figure and its interval.
Finding = tuple[str, float | None, list[float] | None]


def _in_points(interval: Sequence[float] | None) -> list[float] | None:
    return [100 * each for each in interval] if interval else None


def _reaches(published: PublishedRow, system: System) -> Finding:
    least, score = average_of(published) - _TOLERANCE, 100 * system.accuracy()
    with_seeds = _in_points(system.overall_interval())
    low, high = interval = with_seeds or [100 * each for each in system.interval()]
    if score >= least and high - low <= 2 * _WIDEST:
        return HOLDS, score, interval
    return FAILS if with_seeds and high < least and not _is_partial(system) else NOT_SHOWN, score, interval


def _beats(published: PublishedRow, system: System, other: System) -> Finding:
    comparison = compare(system, other)
    verdict = {"better": HOLDS, "worse": FAILS}.get(comparison.verdict, NOT_SHOWN)
    return verdict, 100 * comparison.difference, _in_points(comparison.overall_interval)


def _does_not_beat(published: PublishedRow, system: System, other: System) -> Finding:
    win, gain, interval = _beats(published, system, other)
    return HOLDS if interval and interval[1] < _NO_GAIN else FAILS if win == HOLDS else NOT_SHOWN, gain, interval


def _steady(published: PublishedRow, system: System) -> Finding:
    if (seeds := len(system.results)) < LEAST_SEEDS["steady"]:
        return NOT_SHOWN, None, None
    ours, theirs = 100 * (system.deviation() or 0), published.deviation or 0
    most = max(2 * theirs, theirs + _NO_GAIN)
    interval = (ours * np.sqrt((seeds - 1) / scipy.stats.chi2.ppf([0.975, 0.025], seeds - 1))).tolist()
    return HOLDS if ours <= most else FAILS if interval[0] > most else NOT_SHOWN, ours, interval


def _mixes(claim: Claim, evidence: Evidence) -> Verdict:
    experiment = claim.experiments[0]
    model = PurePath(experiment.model or "").name
    records = [each for each in evidence.figures.values() if PurePath(each["runs"][1]["model"]).name == model]
    if not records:
        return Verdict(claim)
    record = max(records, key=lambda each: each["runs"][1]["data"]["train_rows"])
    data, panels = record["runs"][1]["data"], record["panels"]
    # Each run has a panel of all languages, and then one of English beside each of the two.
    of_dp, of_pct = ([panel["mixing"] or 0 for panel in own[1:]] for own in (panels[:3], panels[3:]))
    mixed = [ours > theirs and ours >= _LEAST_MIXING for ours, theirs in zip(of_pct, of_dp, strict=True)]
    is_partial = data["train_rows"] < counterparts.WHOLE_SHARE * (data["official_train_rows"] or 0)
    notes = (_training_shortfalls(data) if is_partial else []) + _model_shortfalls(experiment)
    notes.append(f"Under DP the mixing is {np.mean(of_dp):.2f}.")
    verdict = HOLDS if all(mixed) else NOT_SHOWN if any(mixed) or is_partial else FAILS
    return Verdict(claim, verdict, float(np.mean(of_pct)), None, [1, 1], notes, [run["name"] for run in record["runs"]])


def _leads(claim: Claim, evidence: Evidence) -> Verdict:
    """Compare two of Dalli's rows by a paired t-interval over the target languages that both have."""
    rows, rates = [each.published for each in claim.experiments], ""
    if is_untrained := _stays_at_chance(rows, evidence, rates):
        rates = "our rates" if evidence.dallis_row(rows[0], "our rates") else ""
    systems = rates, ", ".join(filter(None, [claim.variant, rates]))
    results = [each for each in evidence.dallis_results() if system_of(each) in systems]
    first, second = map(evidence.dallis_row, rows, systems)
    if not (codes := [code for code in rows[0].accuracy if code != "en" and code in first and code in second]):
        return Verdict(claim)
    gaps, notes = 100 * np.array([first[code] - second[code] for code in codes]), []
    half = float(scipy.stats.sem(gaps) * scipy.stats.t.ppf(0.975, len(gaps) - 1)) if len(gaps) >= 3 else None
    interval = None if half is None else [gaps.mean() - half, gaps.mean() + half]
    verdict = NOT_SHOWN if not interval else HOLDS if interval[0] > 0 else FAILS if interval[1] < 0 else NOT_SHOWN
    if is_untrained:
        notes.append("At his rates the network stays at chance" + (", so this is by Adam at 0.001." if rates else "."))
        verdict = NOT_SHOWN if _stays_at_chance(rows, evidence, rates) else verdict
    if len(codes) < len(MUSE_LANGUAGES):
        notes.append(f"Over {', '.join(codes)} only.")
    used = (
        []
        if rows[0].table == "4.2"
        else [each for each in results if each["run"]["method"] in {row.method for row in rows}]
    )
    for each in (each for each in used if not each["run"]["continued_from"] and counterparts.partly_trained(each)):
        notes += _training_shortfalls(each["run"]["data"])
    for each in (each for each in used if not each["run"]["continued_from"] and "epochs" in each["run"]["changed"]):
        notes.append(f"Stopped after {each['run']['changed']['epochs']} epochs.")
    seeds = len({each["run"]["seed"] for each in used}) or 1
    return Verdict(claim, verdict, float(gaps.mean()), interval, [seeds] * 2, list(dict.fromkeys(notes)))


def _stays_at_chance(rows: Sequence[PublishedRow], evidence: Evidence, system: str) -> bool:
    """Whether a network of these rows has learned nothing. Its scores would then differ only by accident."""
    scores = [evidence.dallis_row(replace(row, label=None), system) for row in rows if row.table != "4.2"]
    return any(own and max(own.values()) < _CHANCE for own in scores)


_RULES: dict[str, Callable[..., Finding]] = {
    "reaches": _reaches,
    "beats": _beats,
    "does not beat": _does_not_beat,
    "steady": _steady,
}
