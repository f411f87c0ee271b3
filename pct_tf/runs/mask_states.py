"""The hidden states that Figure 3 of the paper draws."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from pct_tf.errors import InputError
from pct_tf.runs.evaluation import Request
from pct_tf.runs.trained import Trained
from pct_tf.tasks.method import Method

# The paper takes this many pairs of each language, and five times as many of the three that have panels of their own.
PAIRS_A_LANGUAGE = 200
_CLOSE_UP = ("en", "ar", "ur")


def mask_states(runs: Sequence[Trained], source: str | Path, sample: int) -> list[tuple[str, pd.DataFrame, np.ndarray]]:
    """For each run: a title, the test pairs, and their states at the mask. The pairs are the same for all.

    `source` is a file of pairs, or the folder of the task's benchmark.
    Every language is asked in its own template, as in the paper, where DP's Arabic and Urdu stand apart.
    """
    task = runs[0].task
    for run in runs:
        run.folder.trained_model()
        if run.settings.method.is_lexical:
            raise InputError(f"{run.folder.path} is a {run.settings.method.name} run, which has no mask.")
        if (run.task.benchmark, run.task.labels) != (task.benchmark, task.labels):
            raise InputError(f"{runs[0].folder.path} and {run.folder.path} are runs of different tasks.")
    request = Request(source) if Path(source).is_file() else Request(data_dir=source)
    pairs = replace(request, sample=5 * sample).load(task)[0]
    groups = [
        rows if language in _CLOSE_UP else rows.sample(min(sample, len(rows)), random_state=0)
        for language, rows in pairs.groupby("group", sort=False)
    ]
    pairs = pd.concat(groups, ignore_index=True)
    return [
        (
            f"{_title(run.settings.method)} ({run.folder.path.name})",
            pairs,
            run.compute_all(lambda model, *inputs: model.slot_states(*inputs), pairs, "encoding", "own"),
        )
        for run in runs
    ]


def _title(method: Method) -> str:
    return method.name if method.class_name else method.name.upper()
