"""Dropout's masks: their statistics, and that a batch's split and packing leave them as they are."""

import numpy as np
import pytest
import tensorflow as tf

import pct_tf
from pct_tf.training.dropout import Dropout, drop
from tests import tiny
from tests.word_vectors import made_up


def dropout(rate, seed=1, step=2, pairs=999):
    return Dropout(rate, tf.constant([seed, step]), tf.range(pairs))


@pytest.mark.parametrize("rate", [0.1, 0.5])
def test_it_drops_its_share_keeps_the_mean_and_draws_afresh(rate):
    ones, same_pass = tf.ones([999, 333]), dropout(rate)
    first = same_pass(ones).numpy()
    assert ((first == 0).mean(), first.mean()) == pytest.approx((rate, 1.0), abs=0.005)
    others = [same_pass(ones), dropout(rate, seed=2)(ones), dropout(rate, step=3)(ones), dropout(rate, 2, 1)(ones)]
    for other in [*others, np.roll(first, 1, 0), np.roll(first, 1, 1)]:
        assert ((first == 0) & (np.asarray(other) == 0)).mean() == pytest.approx(rate**2, abs=0.003)
    # Independent draws have no singular value above about the sum of the two sides' roots.
    assert np.linalg.norm((first - 1) / first.std(), 2) < 1.05 * (999**0.5 + 333**0.5)


def test_each_head_and_each_view_of_one_question_has_its_own_mask():
    twice = dropout(0.5, pairs=1)
    tokens = twice.token_hashes(tf.constant([0, 200]), tf.ones([2, 200, 200], bool))
    masks = drop(tf.ones([2, 2, 200, 200]), twice.attention_mask(tokens, tokens, heads=2), 0.5).numpy() == 0
    for other in (masks[0, 1], masks[1, 0], masks[0, 0].T):
        assert (masks[0, 0] & other).mean() == pytest.approx(0.25, abs=0.01)


@pytest.mark.parametrize(
    ("method", "model"), [("pct", "tiny_model"), ("ft", "tiny_deberta"), ("bilstm", None), ("attention", None)]
)
def test_a_seed_gives_the_same_model_with_any_accumulation(method, model, request, tmp_path):
    pairs = tiny.labelled(tiny.make_pairs(21))
    options = {"method": method, "preset": "paper-fullshot", "batch_size": 8, "learning_rate": 0.003, "dropout": 0.3}
    if model:
        options["model"] = request.getfixturevalue(model)
    else:
        made_up.write_aligned(tmp_path)
        options |= {"vectors": tmp_path, "hidden_size": 8}

    def answers(name, **more):
        run = pct_tf.train("xnli", train=pairs, out=tmp_path / name, **options | more)
        return run.predict(pairs).filter(like="probability_").to_numpy()

    whole = answers("whole", accumulation=1)
    np.testing.assert_allclose(answers("split", accumulation=3), whole, atol=2e-5)
    assert np.abs(answers("none", dropout=0.0) - whole).max() > 2e-4
