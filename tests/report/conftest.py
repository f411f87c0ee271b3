import numpy as np
import pandas as pd
import pytest

from pct_tf.report.results import make_result

LABELS = ("entailment", "neutral", "contradiction")
XNLI = ("en", "fr", "es", "de", "el", "bg", "ru", "tr", "ar", "vi", "th", "zh", "hi", "sw", "ur")


def scored_table(groups=("en", "fr", "ur"), pairs=90, accuracy=0.6, seed=0, first=0):
    """Parallel pairs, three to a premise, with answers that are right by chance."""
    generator = np.random.default_rng(seed)
    rows = [
        (f"{group} premise {i // 3}", f"{group} hypothesis {i}", i % 3, group, str(i))
        for group in groups
        for i in range(first, first + pairs)
    ]
    table = pd.DataFrame(rows, columns=["premise", "hypothesis", "label", "group", "pair_id"])
    miss = (generator.random(len(table)) >= accuracy) * generator.integers(1, 3, len(table))
    return table.assign(prediction=(table["label"] + miss) % 3)


def invented_result(table=None, *, labels=LABELS, test=None, steps=20, history=None, **changes):
    """A result of the paper's 16-shot recipe, but for `changes` to its run and `test`."""
    run = {
        "task": "xnli",
        "method": "pct",
        "model": "FacebookAI/xlm-roberta-base",
        "preset": "paper-fewshot",
        "seed": 1,
        "shots": 16,
        "changed": {},
        "continued_from": None,
        "train_seconds": 600.0,
        "peak_memory_gb": 5.0,
        "hardware": "2 CPU cores",
        **changes,
    }
    rows = 3 * run["shots"] if run["shots"] else 392_702
    data = {"source": "xnli", "train_rows": rows, "official_train_rows": rows, "train_hash": "abc"}
    run["data"] = {**data, **run.get("data", {})}
    run.setdefault("name", f"{run['method']}-{run['seed']}")
    run["settings"] = {"seed": run["seed"], "epochs": 50, **run["changed"], **run.get("settings", {})}
    test = {
        "source": "xnli",
        "split": "test",
        "scenario": "transfer",
        "sample": None,
        "sample_seed": 0,
        "complete": True,
        "templates": "own" if run["method"] == "pct" else "source",
        "answers": "labels",
        "calibrated": False,
        **(test or {}),
    }
    if history is None:
        history = [{"step": step, "epoch": step // 2, "loss": 24 / step} for step in range(1, steps + 1)]
        for row in history if run["method"] == "pct" else ():
            loss = row["loss"]
            row.update(original_loss=0.4 * loss, augmented_loss=0.45 * loss, consistency_loss=0.15 * loss)
    table = scored_table(seed=run["seed"]) if table is None else table
    return make_result(table, labels, run=run, test=test, history=history)


@pytest.fixture
def labels():
    return LABELS


@pytest.fixture
def xnli_languages():
    return XNLI


@pytest.fixture
def make_table():
    return scored_table


@pytest.fixture
def result_of():
    return invented_result
