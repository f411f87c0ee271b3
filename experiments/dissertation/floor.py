"""The floors on XNLI: a bag of words that has target-language labels, and the majority label."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import regex

from pct_tf.data.scenarios import load_scenario
from pct_tf.errors import import_extra
from pct_tf.tasks.task import Task

# A script without spaces is read a character at a time.
_WORD = regex.compile(r"[\p{Han}\p{Thai}]|[\p{L}\p{M}\p{N}]+")


def floors(task: Task, data_dir: str, scenario: str, languages: Sequence[str], sample: int | None) -> dict[str, Any]:
    """Fit a logistic regression on each language's dev pairs, and give both systems' accuracy on test, by language.

    It sees the hypothesis's words, and the share of them that the premise has.
    For translate-test it is fitted in English.
    """
    extraction, linear = (import_extra(f"sklearn.{name}", "plots") for name in ("feature_extraction", "linear_model"))
    scores: dict[str, Any] = {"bag of words": {}, "the majority label": {}}
    for code in languages:
        fitted_on = ("transfer", ["en"]) if scenario == "translate-test" else (scenario, [code])
        dev = load_scenario(task, data_dir, "dev", *fitted_on).pairs
        test = load_scenario(task, data_dir, "test", scenario, [code], sample=sample).pairs
        columns = extraction.DictVectorizer()
        model = linear.LogisticRegression(C=0.3, max_iter=1000).fit(columns.fit_transform(_features(dev)), dev["label"])
        scores["bag of words"][code] = float(model.score(columns.transform(_features(test)), test["label"]))
        scores["the majority label"][code] = float(np.bincount(test["label"]).max() / len(test))
    return scores


def _features(pairs: pd.DataFrame) -> list[dict[str, float]]:
    rows = []
    for pair in pairs.itertuples():
        premise, hypothesis = (set(_WORD.findall(text.lower())) for text in (pair.premise, pair.hypothesis))
        rows.append(
            dict.fromkeys(hypothesis, 1.0) | {" overlap": 5 * len(hypothesis & premise) / max(len(hypothesis), 1)}
        )
    return rows
