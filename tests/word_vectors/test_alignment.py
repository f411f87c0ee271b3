import numpy as np
import pytest
from scipy.linalg import orthogonal_procrustes

from pct_tf.errors import InputError
from pct_tf.word_vectors import neighbours
from pct_tf.word_vectors.alignment import AlignmentSettings, align
from pct_tf.word_vectors.dictionary import Dictionary
from pct_tf.word_vectors.procrustes import procrustes, refined_procrustes
from pct_tf.word_vectors.rcsls import rcsls, rcsls_loss
from pct_tf.word_vectors.retrieval import evaluate_retrieval
from pct_tf.word_vectors.vectors import WordVectors, unit_length


def points(count, dimension, seed):
    return unit_length(np.random.default_rng(seed).normal(size=(count, dimension))).astype(np.float64)


def mean_of_ten_best(scores):
    return np.sort(scores, axis=1)[:, -10:].mean(axis=1)


def direct_csls(sources, targets):
    cosines = sources @ targets.T
    return 2 * cosines - mean_of_ten_best(cosines)[:, None] - mean_of_ten_best(cosines.T)


@pytest.mark.parametrize(("source_count", "target_count"), [(40, 7), (130, 90), (1500, 1701)])
def test_blockwise_csls_equals_the_direct_formula(monkeypatch, source_count, target_count):
    monkeypatch.setattr(neighbours, "SCORES_AT_ONCE", 17 * target_count)
    sources, targets = points(source_count, 8, 1), points(target_count, 8, 2)
    direct = direct_csls(sources, targets)
    scores, rows = neighbours.csls_nearest(sources, targets, sources, 10)
    np.testing.assert_array_equal(rows, np.argsort(-direct, axis=1)[:, :10])
    np.testing.assert_allclose(scores, np.take_along_axis(direct, rows, axis=1), atol=1e-12)
    mutual = np.argwhere((direct == direct.max(axis=0)) & (direct == direct.max(axis=1, keepdims=True)))
    np.testing.assert_array_equal(neighbours.mutual_neighbours(sources, targets)[0], mutual)


def test_procrustes_equals_scipy():
    sources, targets = points(50, 6, 1), points(50, 6, 2)
    np.testing.assert_allclose(procrustes(sources, targets).T, orthogonal_procrustes(sources, targets)[0], atol=1e-10)


@pytest.mark.parametrize(
    "settings", [AlignmentSettings("procrustes"), AlignmentSettings("rcsls"), AlignmentSettings("rcsls", None, True)]
)
def test_a_planted_rotation_is_recovered_under_noise(planted, settings):
    source, target, train, test, rotation = planted
    mapped, _ = align(source, target, train, settings)
    assert np.sum(mapped.matrix * (source.matrix @ rotation.T), axis=1).mean() > 0.98
    assert evaluate_retrieval(mapped, target, test).csls["P@1"] > 0.99
    assert evaluate_retrieval(source, target, test).csls["P@1"] < 0.02


def test_refinement_mends_a_dictionary_that_is_too_small(planted):
    source, target, train, _, rotation = planted
    pairs = train.rows(source, target)[:18]
    plain, refined = (refined_procrustes(source.matrix, target.matrix, pairs, rounds) for rounds in (0, 5))
    assert refined.chosen_round > 0
    assert np.linalg.norm(refined.mapping - rotation) < 0.3 < 1 < np.linalg.norm(plain.mapping - rotation)


def test_the_rcsls_loss_is_the_papers_and_its_gradient_the_numerical_one():
    sources, targets = points(60, 5, 1), points(70, 5, 2)
    pairs = np.array([(0, 3), (0, 4), (7, 4), (9, 1), (30, 60)])
    mapping = np.random.default_rng(3).normal(size=(5, 5))

    def direct(mapping):
        return -direct_csls(sources @ mapping.T, targets)[pairs[:, 0], pairs[:, 1]].mean()

    loss, gradient = rcsls_loss(mapping, sources, targets, pairs)
    nudges = 1e-6 * np.eye(25).reshape(25, 5, 5)
    numerical = [(direct(mapping + nudge) - direct(mapping - nudge)) / 2e-6 for nudge in nudges]
    assert loss == pytest.approx(direct(mapping))
    np.testing.assert_allclose(gradient.ravel(), numerical, atol=1e-7)


@pytest.mark.parametrize("constrained", [False, True])
def test_the_rcsls_loss_never_rises_even_from_a_step_that_is_too_long(monkeypatch, constrained):
    monkeypatch.setattr("pct_tf.word_vectors.rcsls.FIRST_STEP_SIZE", 1000.0)
    sources, targets = points(200, 6, 1), points(200, 6, 2)
    pairs = np.stack([np.arange(80)] * 2, axis=1)
    descent = rcsls(sources, targets, pairs, steps=15, constrained=constrained)
    assert len(descent.losses) > 3
    assert (np.diff(descent.losses) < 0).all()
    assert rcsls_loss(descent.mapping, sources, targets, pairs)[0] == descent.losses[-1]
    if constrained:
        assert np.linalg.norm(descent.mapping, 2) <= 1 + 1e-9


def test_retrieval_counts_each_source_word_once_and_reports_coverage():
    angles = np.linspace(0, 1.5, 12)
    target = WordVectors([f"t{row}" for row in range(12)], np.stack([np.cos(angles), np.sin(angles)], axis=1))
    source = WordVectors(["a", "b", "c", "d", "e"], np.array([[1.0, 0.0]] * 5))
    # Every source word ranks the targets in order: these hit at ranks 1, 4, 8 and 12, and two cannot be scored.
    pairs = [("a", "t11"), ("a", "t0"), ("b", "t3"), ("c", "t7"), ("d", "t11"), ("e", "unknown"), ("unknown", "t0")]
    result = evaluate_retrieval(source, target, Dictionary(tuple(pairs)))
    assert result.nearest_neighbour == {"P@1": 0.25, "P@5": 0.5, "P@10": 0.75}
    assert (result.words, result.covered, result.coverage) == (6, 4, 4 / 6)


def test_tables_of_different_dimensions_are_refused(planted):
    source, target, train, _, _ = planted
    with pytest.raises(InputError, match="20 dimensions and the target vectors 5"):
        align(source, WordVectors(target.words, target.matrix[:, :5]), train, AlignmentSettings())
