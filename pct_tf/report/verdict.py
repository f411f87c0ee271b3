"""Whether a newly trained model is any good: its held-out score beside two trivial systems'."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pct_tf.report.scoring import label_scores
from pct_tf.report.statistics import accuracy_interval, paired_bootstrap, premise_clusters, resampled_means
from pct_tf.report.terminal import align, percent, percent_range

MODEL, MAJORITY, OVERLAP = "this model", "the majority label", "word overlap"


def compare_answers(pairs: pd.DataFrame, answers: Mapping[str, np.ndarray], labels: Sequence[str]) -> dict[str, Any]:
    """Scores for each system's answers, and for all but MODEL a `verdict` on how the model compares with it.

    The verdict goes by balanced accuracy, the mean of the labels' recalls, which no lopsided answer can raise.
    """
    truth, clusters = pairs["label"].to_numpy(), premise_clusters(pairs)
    members = [truth == label for label in np.unique(truth)]
    clusters_by_label, systems = [clusters[rows] for rows in members], {}
    right = {name: [(own == truth)[rows].astype(float) for rows in members] for name, own in answers.items()}
    # The plain sample whose mean would be as uncertain as a mean of these recalls.
    worth = round(len(members) ** 2 / sum(1 / rows.sum() for rows in members))
    for name, own in answers.items():
        confusion = np.zeros((len(labels), len(labels)), int)
        np.add.at(confusion, (truth, own), 1)
        balanced = float(np.mean([each.mean() for each in right[name]]))
        replicates = np.nanmean(resampled_means(right[name], clusters_by_label), axis=1)
        is_constant = len(np.unique(own)) == 1
        systems[name] = {
            "balanced_accuracy": balanced,
            "interval": [balanced] * 2
            if is_constant
            else accuracy_interval(replicates, balanced, worth, clusters.max() + 1),
            "accuracy": float(np.mean(own == truth)),
            **label_scores(confusion, labels),
        }
    ours = systems[MODEL]
    for name in answers.keys() - {MODEL}:
        test = paired_bootstrap([a - b for a, b in zip(right[MODEL], right[name], strict=True)], clusters_by_label)
        is_clear = test[0][0] > 0 if test else ours["interval"][0] > systems[name]["balanced_accuracy"]
        is_above = ours["balanced_accuracy"] > systems[name]["balanced_accuracy"] + 1e-9
        systems[name]["verdict"] = "no better" if not is_above else "better" if is_clear else "not clearly better"
    return systems


def describe_validation(validation: Mapping[str, Any]) -> list[str]:
    """Sentences that give the score, and say how far to trust it."""
    ours, pairs = validation["systems"][MODEL], validation["pairs"]
    others = {name: scores for name, scores in validation["systems"].items() if name != MODEL}
    verdicts = [
        f"{each['verdict']} than {name} ({percent(each['balanced_accuracy'])})" for name, each in others.items()
    ]
    sentences = [
        f"{validation['kind']} on {pairs:,} pairs, the balanced accuracy is {percent(ours['balanced_accuracy'])} "
        f"(95% interval {percent_range(ours['interval'])}). That is {', and '.join(verdicts)}."
    ]
    if others[MAJORITY]["verdict"] != "better":
        sentences.append("do not rely on this model yet. Check that the labels are consistent, and add pairs.")
    elif others[OVERLAP]["verdict"] == "no better":
        sentences.append("it may have learned no more than to count shared words. Add pairs where that count misleads.")
    if missed := [label for label, recall in ours["per_label"].items() if recall is not None and recall < 0.25]:
        sentences.append(f"it finds under a quarter of the pairs of {', '.join(map(repr, missed))}. Add some.")
    if validation["chose_epoch"]:
        sentences.append("these pairs also chose the epoch that was kept, which flatters the score a little.")
    sentences.append(
        f"that score is for {', '.join(validation['languages'])}. Expect other languages to score lower, often by ten "
        "points: evaluate on some pairs of each that matters to you."
    )
    return sentences


def format_validation(validation: Mapping[str, Any]) -> str:
    labels = list(validation["systems"][MODEL]["per_label"])
    rows = [[f"{validation['kind']}, {validation['pairs']:,} pairs", "balanced accuracy", "95% interval"]]
    rows[0] += ["accuracy", "macro-F1", *labels]
    for name, each in validation["systems"].items():
        shares = [each["accuracy"], each["macro_f1"], *each["per_label"].values()]
        rows.append([name, percent(each["balanced_accuracy"]), percent_range(each["interval"]), *map(percent, shares)])
    return f"{align(rows)}\nIn percent. Under each label: its recall. Balanced accuracy is the mean of those."
