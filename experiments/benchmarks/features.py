"""Each feature through its command and through Python, on a usual input and on ten times that, beside a floor.

The pairs are XNLI's test pairs, which no code was tuned on. The model is a word-vector run, so that the time is our
own code's and not a transformer's.
"""

import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

import pct_tf
from experiments.benchmarks.turns import CHECKOUT, run_pct
from pct_tf.data.benchmarks import load_split
from pct_tf.progress import muted_notices
from pct_tf.tasks.task_file import load_task

Figures = dict[str, float]
_USUAL_PAIRS, _MANY_ROWS = 5000, 1_000_000


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def _test_pairs(data_dir: Path) -> pd.DataFrame:
    task = load_task("xnli")
    pairs = load_split(task, data_dir, "test").pairs.sample(frac=1, random_state=0)
    return pairs[["premise", "hypothesis", "language"]].assign(label=np.array(task.labels)[pairs["label"]])


@muted_notices()
def measure(word_vector_run: Path, data_dir: Path, scratch: Path) -> Figures:
    pairs, figures = _test_pairs(data_dir), Figures()
    for count in (_USUAL_PAIRS, 10 * _USUAL_PAIRS):
        file, path = scratch / f"{count}.csv", shutil.copytree(word_vector_run, scratch / f"run-{count}")
        pairs[:count].to_csv(file, index=False)
        run, out = pct_tf.load(path, strategy="cpu"), scratch / f"out-{count}"
        run.predict(pairs[:64])
        commands: dict[str, list[object]] = {
            "reading": ["data", "check", file],
            "predicting": ["predict", path, file, "--out", out.with_suffix(".csv")],
            "evaluating": ["evaluate", path, "--test", file],
            "reporting": ["report", path, "--out", out],
            "calibrating": ["calibrate", path, file],
            "threshold": ["threshold", path, "--label", "entailment", "--wanted-precision", 0.7, "--pairs", file],
        }
        calls: dict[str, Callable[[], object]] = {
            "reading_by_pandas": partial(pd.read_csv, file),
            "reading": partial(pct_tf.read_pairs, file, "xnli"),
            "predicting": partial(run.predict, file),
            "evaluating": partial(run.evaluate, file, rescore=True, calibrated=False),
            "calibrating": partial(run.calibrate, file, replace=True),
            "threshold": partial(run.set_threshold, "entailment", wanted_precision=0.7, pairs=file),
        }
        figures |= {f"{name}_{count}_command_seconds": run_pct(*words)["seconds"] for name, words in commands.items()}
        figures |= {f"{name}_{count}_python_seconds": seconds(call) for name, call in calls.items()}
    return figures


def many_rows(run: Path, data_dir: Path, scratch: Path) -> Figures:
    """Predict a million rows, every hundredth of them bad, and kill the job once."""
    pairs, file, out = _test_pairs(data_dir).drop(columns="label"), scratch / "rows.csv", scratch / "answers.csv"
    # Short texts, since this measures the job and not the model.
    pairs = pairs.assign(**{name: pairs[name].str[:24] for name in ("premise", "hypothesis")})
    rows = pairs.iloc[np.arange(_MANY_ROWS) % len(pairs)].reset_index(drop=True)
    rows.loc[99::200, "language"], rows.loc[199::200, "premise"] = "no language", ""
    rows.to_csv(file, index_label="number")
    command, memory = [sys.executable, "-m", "pct_tf", "predict", str(run), str(file), "--out", str(out)], []
    start, journal = time.perf_counter(), scratch / ".answers.answers"
    for is_killed in (True, False):
        with psutil.Popen(command, cwd=CHECKOUT, stderr=subprocess.DEVNULL) as process:
            while process.poll() is None:
                memory.append(process.memory_info().rss / 1e9)
                if is_killed and journal.exists() and journal.stat().st_size > 30e6:
                    process.kill()
                time.sleep(0.5)
        if is_killed:
            first, memory, was_killed = memory, [], not out.exists()
    taken, answers = time.perf_counter() - start, pd.read_csv(out, usecols=["number", "label"])
    return {
        "seconds": taken,
        "was_killed": was_killed,
        "rows_in_order": int((answers["number"] == np.arange(len(answers))).sum()),
        "rows_without_label": int(answers["label"].isna().sum()),
        "gb_early": max(first[: len(first) // 2]),
        "gb_at_most": max(*first, *memory),
    }
