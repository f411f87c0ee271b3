"""The hidden states that Figure 3 of the paper draws."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from pct_tf import corpus
from pct_tf.errors import InputError
from pct_tf.training.run import Run

# The paper takes this many pairs of each language, and five times as many of the three that have panels of their own.
PAIRS_A_LANGUAGE = 200
_CLOSE_UP = ("en", "ar", "ur")


def mask_states(runs: Sequence[Run], data_dir: str | Path, sample: int) -> list[tuple[str, pd.DataFrame, np.ndarray]]:
    """For each run: a title, the test pairs, and their states at the mask. The pairs are the same for all.

    Every language is asked in its own template, as in the paper, where DP's Arabic and Urdu stand apart.
    """
    task = runs[0]._task
    for run in runs:
        run._folder.trained_model()
        if run._settings.is_lexical:
            raise InputError(f"{run.path} is a {run._settings.method} run, which has no mask.")
        if (run._task.benchmark, run.labels) != (task.benchmark, task.labels):
            raise InputError(f"{runs[0].path} and {run.path} are runs of different tasks.")
    pairs = corpus.load_scenario(task, data_dir, "test", "transfer", sample=5 * sample).pairs
    groups = [
        rows if language in _CLOSE_UP else rows.sample(min(sample, len(rows)), random_state=0)
        for language, rows in pairs.groupby("group", sort=False)
    ]
    pairs = pd.concat(groups, ignore_index=True)
    return [
        (
            f"{run._settings.method.upper()} ({run.path.name})",
            pairs,
            run._compute_all("slot_states", pairs, "encoding", "own"),
        )
        for run in runs
    ]
