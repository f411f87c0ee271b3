"""The networks against Keras's LSTM and the equations in NumPy, and the batches that they are fed."""

import numpy as np
import pytest
import tensorflow as tf
import tf_keras as keras
from scipy.special import softmax

from pct_tf.training.batching import BatchPlan, Layout
from pct_tf.training.dropout import Dropout
from pct_tf.word_vectors import length_batches as batches
from pct_tf.word_vectors.lookup import WordLookup
from pct_tf.word_vectors.lstm import BidirectionalLSTM
from pct_tf.word_vectors.networks import DecomposableAttention
from pct_tf.word_vectors.vector_table import FIRST_WORD_ROW, PADDING


def test_the_lstm_equals_that_of_keras_on_each_unpadded_sentence():
    ours, lengths = BidirectionalLSTM(5, 3, seed=1, name="lstm"), [4, 2]
    inputs = np.random.default_rng(0).normal(size=(4, 2, 5)).astype(np.float32)
    theirs = keras.layers.Bidirectional(keras.layers.LSTM(3, return_sequences=True))
    theirs.build((None, None, 5))
    theirs.set_weights([weight[way] for way in (0, 1) for weight in (ours.kernel, ours.recurrent_kernel, ours.bias)])
    outputs = ours.states(tf.constant(inputs), tf.constant(lengths))
    for row, length in enumerate(lengths):
        np.testing.assert_allclose(outputs[:length, row], theirs(inputs[None, :length, row])[0], atol=1e-5)


def test_attention_equals_its_equations():
    generator = np.random.default_rng(0)
    table = np.vstack([np.zeros(4), generator.normal(size=(6, 4)) / 2]).astype(np.float32)
    model = DecomposableAttention(table, 3, hidden_size=8, dropout=0.0, seed=1)
    for weight in model.trainable_variables:
        weight.assign(generator.normal(scale=0.4, size=weight.shape))

    def linear(layer, values):
        return values @ layer.kernel.numpy() + layer.bias.numpy()

    def feed(layers, values):
        for layer in layers:
            values = np.maximum(linear(layer, values), 0)
        return values

    a, b = (linear(model.projection, 2 * table[[PADDING, *ids]]) for ids in ([1, 2, 3], [4, 2]))
    scores = feed(model.attend, a) @ feed(model.attend, b).T
    first = feed(model.compare, np.hstack([a, softmax(scores, axis=1) @ b])).sum(axis=0)
    second = feed(model.compare, np.hstack([b, softmax(scores, axis=0).T @ a])).sum(axis=0)
    expected = linear(model.answer, feed(model.aggregate, np.hstack([first, second])))
    part = {"premise": tf.constant([[1, 2, 3, PADDING]]), "hypothesis": tf.constant([[4, 2, PADDING, PADDING]])}
    np.testing.assert_allclose(model.label_logits(part, Dropout())[0], expected, rtol=1e-4)


def test_lookup_ignores_case_and_accent_encoding_and_an_unknown_word_matches_itself():
    lookup = WordLookup({"en": ["pain"], "fr": ["pain", "été"]})
    english, french = lookup(
        tf.constant(["Pain Zork", "pain E\u0301te\u0301 zork"]), tf.constant(["en", "fr"])
    ).to_list()
    assert [english[0], *french[:2]] == [FIRST_WORD_ROW, FIRST_WORD_ROW + 1, FIRST_WORD_ROW + 2]
    assert PADDING < english[1] == french[2] < FIRST_WORD_ROW


@pytest.mark.parametrize("layout", [Layout(), Layout(replicas=2, accumulation=2, fixed_shapes=True)])
def test_an_epoch_holds_each_pair_once_and_a_resumed_run_gets_the_same_batches(layout):
    lengths, labels = 1 + np.arange(21) % 5, np.arange(21) % 3
    sentences = batches.Sentences(np.repeat(np.arange(1, 22, dtype=np.int32), lengths), lengths)
    pairs, plan = dict.fromkeys(batches.SIDES, sentences), BatchPlan(21, 8, 2, 1)
    steps = list(batches.training_dataset(pairs, labels, plan, layout).as_numpy_iterator())
    seen = []
    for batch in steps[: plan.steps_per_epoch]:
        real = batch["weights"] > 0
        rows = batch["premise"][real][:, 0] - 1
        assert batch["labels"][real].tolist() == labels[rows].tolist()
        assert np.count_nonzero(batch["hypothesis"][real], axis=1).tolist() == lengths[rows].tolist()
        seen += rows.tolist()
    assert sorted(seen) == list(range(21))
    assert (len({batch["premise"].shape for batch in steps}) == 1) == layout.fixed_shapes
    np.testing.assert_equal(
        list(batches.training_dataset(pairs, labels, plan, layout, 4).as_numpy_iterator()), steps[4:]
    )
