"""The read-out's fit, on made-up features."""

import numpy as np
import pytest
from scipy.special import softmax

from pct_tf.own_task.read_out_fit import feature_count, fit_read_out

HIDDEN = 8


def draw(counts, gap, seed):
    """Noise, but for the first feature, where the labels lie `gap` deviations apart."""
    labels = np.repeat(range(len(counts)), counts)
    features = np.random.default_rng(seed).normal(size=(len(labels), feature_count(3, HIDDEN)))
    features[:, 0] += gap * labels
    return features, labels


def fit(features, labels):
    return fit_read_out(features, labels, labels.max() + 1, HIDDEN, np.arange(len(labels)) % 10)


def test_probabilities_are_as_sure_as_the_answers_are_right():
    read_out, _ = fit(*draw([300, 300], 1.5, 0))
    features, labels = draw([3000, 3000], 1.5, 1)
    probabilities = softmax(read_out.logits(features), axis=1)
    accuracy = np.mean(probabilities.argmax(1) == labels)
    assert accuracy > 0.74 and probabilities.max(1).mean() == pytest.approx(accuracy, abs=0.04)


def test_cross_validation_does_not_flatter_noise():
    scores = [np.mean(fit(*draw([20, 20], 0, seed))[1].argmax(1) == np.repeat([0, 1], 20)) for seed in range(20)]
    assert np.mean(scores) == pytest.approx(0.5, abs=0.06)


def test_a_rare_label_is_found_as_often_as_a_common_one():
    features, labels = draw([500, 500], 2, 99)
    answers = np.array([fit(*draw([48, 12], 2, seed))[0].logits(features).argmax(1) for seed in range(20)])
    common, rare = (np.mean(answers[:, labels == label] == label) for label in (0, 1))
    assert rare > 0.7 and rare == pytest.approx(common, abs=0.1)


def test_pairs_that_are_all_alike_get_even_probabilities():
    features = np.ones((20, feature_count(3, HIDDEN)))
    read_out, _ = fit(features, np.arange(20) % 2)
    np.testing.assert_allclose(softmax(read_out.logits(features + 1), axis=1), 0.5)


def test_a_blend_gives_the_weighted_mean_of_the_logits():
    (features, labels), other = draw([15, 15], 1, 0), draw([15, 15], 4, 1)
    first, second = fit(features, labels)[0], fit(3 * other[0] + 1, other[1])[0]
    expected = 0.7 * first.logits(features) + 0.3 * second.logits(features)
    np.testing.assert_allclose(first.blended(second, 0.3).logits(features), expected, atol=1e-9)
