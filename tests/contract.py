"""The contract that every model keeps."""

import re

import numpy as np
import pandas as pd

import pct_tf
from pct_tf.training.batching import BatchPlan, Layout
from tests import tiny


def check_contract(folder, pairs=None, **options):
    """Train on `pairs` (a pair table with XNLI's labels) with `options`, check the contract, and return the run."""
    pairs = tiny.make_pairs(12) if pairs is None else pairs
    rows = tiny.labelled(pairs)
    run = pct_tf.train("xnli", train=rows, out=folder / "run", **options)

    together = run.predict(rows)
    assert together["label"].tolist() == rows["label"].tolist(), "it overfits a few pairs"

    numbers = together.filter(like="probability_").to_numpy()
    long_row = rows.iloc[:1].assign(premise=" ".join(rows["premise"]))
    in_company = run.predict(pd.concat([long_row, rows.iloc[[3]]], ignore_index=True)).iloc[[1]]
    for result in (run.predict(rows.iloc[[3]]), in_company):
        np.testing.assert_allclose(result.filter(like="probability_"), numbers[[3]], atol=1e-5, err_msg="batch company")

    reloaded = pct_tf.load(run.path).predict(rows)
    np.testing.assert_allclose(reloaded.filter(like="probability_"), numbers, atol=1e-6, err_msg="save and load")

    _check_loss_and_gradients(run._trained.predictor().classifier, pairs)
    return run


def _check_loss_and_gradients(classifier, pairs):
    import tensorflow as tf

    from pct_tf.training.dropout import Dropout

    batch = next(iter(classifier.training_dataset(pairs, BatchPlan(len(pairs), len(pairs), 1, 1), Layout(), 0)))
    part = {name: values[0] for name, values in batch.items()}
    model = classifier.model
    with tf.GradientTape() as tape:
        wrong = tf.reduce_mean(model.pair_losses({**part, "labels": (part["labels"] + 1) % 3}, Dropout())[0]["loss"])
    assert wrong > tf.reduce_mean(model.pair_losses(part, Dropout())[0]["loss"]) + 0.1, "the loss follows the labels"
    for weight, gradient in zip(
        model.trainable_variables, tape.gradient(wrong, model.trainable_variables), strict=True
    ):
        assert gradient is not None, weight.name
        # A key's bias adds the same to every score of a softmax, so its true gradient is zero.
        assert re.search("key(_proj)?/bias", weight.name) or np.any(tf.convert_to_tensor(gradient)), weight.name
