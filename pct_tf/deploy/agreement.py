"""How often an export in 8 bits answers as its run does."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from pct_tf.data import demo
from pct_tf.data.options import ReadOptions
from pct_tf.data.reader import read_pairs
from pct_tf.deploy.folders import MANIFEST, is_litert, own_files
from pct_tf.deploy.loaded import load_version
from pct_tf.deploy.manifest import read_manifest
from pct_tf.deploy.signature_names import INPUTS
from pct_tf.errors import InputError, option
from pct_tf.progress import muted_notices, notice
from pct_tf.runs.prediction import predict
from pct_tf.runs.trained import Trained
from pct_tf.storage import write_json

MOST_PAIRS = 300
# Ten times what rounding does to a base model. A running server would take up even a broken version.
_MOST_MEAN_DIFFERENCE = 0.2


class Check(NamedTuple):
    pairs: pd.DataFrame
    # Completes "on 300 pairs ...".
    source: str


def choose_check(run: Trained, given: Any, options: ReadOptions) -> Check:
    """The `given` pairs, or else those of the last evaluation or the demo, since a run keeps no training text."""
    scored = sorted(run.folder.evaluations.glob("[!.]*.csv"), key=lambda path: path.stat().st_mtime)
    check = None
    if given is not None:
        check = Check(read_pairs(given, run.task, options, labelled=False), "that you gave")
    elif scored:
        try:
            table = pd.read_csv(scored[-1], dtype=str, keep_default_na=False, usecols=["group", *INPUTS[:2]])
        except ValueError:
            table = pd.DataFrame()
        if len(table):
            # A group is a language, or those of the premise and the hypothesis.
            check = Check(table.assign(language=table["group"].str.rpartition("-")[2]), "of its last evaluation")
    pairs, source = check or (pd.read_csv(demo.TEST, sep="\t"), "of the demo")
    return Check(pairs.sample(min(len(pairs), MOST_PAIRS), random_state=0)[list(INPUTS)].reset_index(drop=True), source)


def answers_of(run: Trained, pairs: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """The run's labels and probabilities, with an export's values for a pair that has none."""
    # Notices of cut and blank pairs would be about pairs that the user may never have given.
    with muted_notices():
        answers = predict(run, pairs, ReadOptions())
    probabilities = answers[[f"probability_{label}" for label in run.task.labels]]
    return answers["label"].fillna("").to_numpy(), probabilities.fillna(0.0).to_numpy()


def moved_threshold(run: Trained, ours: np.ndarray, theirs: np.ndarray) -> dict[str, Any] | None:
    """Derive a wanted precision's threshold for an export, from its probabilities and the run's for the same pairs.

    The run keeps no text of the pairs that chose it, so it is moved along the line that relates the two log-odds.
    """
    if not (threshold := run.threshold()) or not threshold.wanted_precision:
        return None
    own, is_answered = run.task.labels.index(threshold.label), ours.any(1)
    before, after = (logit(np.clip(each[is_answered, own], 1e-5, 1 - 1e-5)) for each in (ours, theirs))
    if len(before) < 2 or not before.std():
        return None
    moved = after.mean() + (logit(threshold.probability) - before.mean()) * after.std() / before.std()
    return {"label": threshold.label, "probability": float(np.clip(expit(moved), 1e-9, 1 - 1e-9))}


def record_agreement(run: Trained, version: Path, check: Check) -> None:
    """Load the export as a server would, compare it with the run, and add the figures to its pct.json."""
    model = load_version(version)
    labels, probabilities = answers_of(run, check.pairs)
    outputs = model.predict(check.pairs.to_dict("list"))
    if is_litert(version) and (rule := moved_threshold(run, probabilities, np.array(outputs["probabilities"]))):
        write_json(version / MANIFEST, model.manifest | {"threshold": rule})
        del model
        model = load_version(version)
        outputs = model.predict(check.pairs.to_dict("list"))
    moves = np.abs(np.array(outputs["probabilities"]) - probabilities).max(1)
    if not moves.mean() <= _MOST_MEAN_DIFFERENCE:
        raise InputError(
            f"in 8 bits a pair's probabilities move by {moves.mean():.2f} on average, and {_MOST_MEAN_DIFFERENCE} is "
            "allowed, so the export was not kept. Export a plain SavedModel."
        )
    agreement = {
        "pairs": len(labels),
        "source": check.source,
        "same_label": int((labels == np.array(outputs["label"], object)).sum()),
        "mean_difference": round(float(moves.mean()), 6),
        "largest_difference": round(float(moves.max()), 6),
    }
    write_json(own_files(version) / MANIFEST, model.manifest | {"agreement": agreement})


def announce_agreement(version: Path) -> None:
    agreement = read_manifest(version)["agreement"]
    same, pairs, source = agreement["same_label"], agreement["pairs"], agreement["source"]
    notice(
        f"the export gives the run's label for {same:,} of {pairs:,} pairs {source} ({same / pairs:.1%}). "
        f"A pair's probabilities move by {agreement['mean_difference']:.3f} on average, and by "
        f"{agreement['largest_difference']:.3f} at most. `pct evaluate` scores the export itself"
        + (f", and {option('check', flag='--check FILE')} compares on your own pairs." if "demo" in source else ".")
    )
