"""PCTModel against the plain computation: the stock model on padded questions, and NumPy from the equations."""

import numpy as np
import pytest
import tensorflow as tf
import tf_keras as keras

import pct_tf
from pct_tf.data.scenarios import load_scenario
from pct_tf.pct.pipeline import PairedQuestions, question_builder
from pct_tf.pct.questions import make_setup
from pct_tf.tasks.settings import DEFAULT_MODEL, Settings
from pct_tf.tasks.task_file import load_task
from pct_tf.training.batching import PADDING_PAIR, BatchPlan, Layout, deal
from pct_tf.training.dropout import Dropout
from tests import tiny
from tests.tiny import PAD


def questions_of(model, pairs, layout):
    setup = make_setup(load_task("xnli"), Settings(), model)
    return PairedQuestions(setup, question_builder(setup), pairs, BatchPlan(len(pairs), len(pairs), 1, 1), layout)


def stock_logits(backbone, questions, count):
    """Each question padded on a row of its own, and logits at every position."""
    ids = np.full((count, questions.lengths.max()), PAD, np.int32)
    for row in range(count):
        ids[row, : questions.lengths[row]] = questions[row]
    logits = backbone(input_ids=tf.constant(ids), attention_mask=tf.constant((ids != PAD).astype(np.int32))).logits
    return tf.gather(logits, questions.mask_positions, batch_dims=1)


def plain_loss(original, augmented, answers):
    p, q = tf.nn.softmax(original), tf.nn.softmax(augmented)
    entropies = [tf.nn.sparse_softmax_cross_entropy_with_logits(answers, logits) for logits in (original, augmented)]
    divergence = tf.reduce_sum(p * tf.math.log(p / q) + q * tf.math.log(q / p), -1)
    return tf.reduce_mean(entropies[0] + entropies[1] + divergence)


def test_the_loss_equals_equations_1_to_5(tiny_model):
    generator = np.random.default_rng(0)
    logits, answers = generator.normal(0, 3, (2, 5, 40)), generator.integers(0, 40, 5)
    p, q = np.exp(logits) / np.exp(logits).sum(-1, keepdims=True)
    indicator = np.arange(40) == answers[:, None]
    expected = {
        "original_loss": -(indicator * np.log(p)).sum() / 5,
        "augmented_loss": -(indicator * np.log(q)).sum() / 5,
        "consistency_loss": (p * np.log(p / q) + q * np.log(q / p)).sum() / 5,
    }
    model = pct_tf.PCTModel.from_pretrained(tiny_model)
    losses = model.loss_terms(*tf.constant(logits, tf.float32), tf.constant(answers, tf.int32))
    found = {name: np.mean(values) for name, values in losses.items()}
    assert found == pytest.approx({**expected, "loss": sum(expected.values())}, rel=1e-5)


@pytest.mark.parametrize("fast", [False, True])
@pytest.mark.parametrize(
    ("fuse", "layout"), [(True, Layout()), (False, Layout(fixed_shapes=True)), (True, Layout(accumulation=3))]
)
def test_the_step_has_the_loss_and_gradients_of_the_plain_computation(tiny_model, fast, fuse, layout):
    pairs = tiny.make_pairs(7)
    model, questions = pct_tf.PCTModel.from_pretrained(tiny_model, dropout=0.0), questions_of(tiny_model, pairs, layout)
    model.may_be_fast, model.fuse = fast, fuse
    with tf.GradientTape() as tape:
        views = [stock_logits(model.backbone, view, len(pairs)) for view in questions.views(0)]
        loss = plain_loss(*views, model.word_ids[pairs["label"], 0])
    expected = tape.gradient(loss, model.trainable_variables)
    before = [variable.numpy() for variable in model.trainable_variables]

    # With plain gradient descent at rate 1, the update is the gradient.
    model.compile(keras.optimizers.legacy.SGD(1.0))
    assert model.fit(questions.dataset(), verbose=0).history["loss"][0] == pytest.approx(float(loss), rel=1e-5)
    assert len(before) == len(model.backbone.weights) == 42
    for variable, start, gradient in zip(model.trainable_variables, before, expected, strict=True):
        np.testing.assert_allclose(
            start - variable.numpy(), tf.convert_to_tensor(gradient), atol=2e-5, err_msg=variable.name
        )


def test_the_fast_encoder_drops_the_same_units_as_the_stock_layers(tiny_model):
    model = pct_tf.PCTModel.from_pretrained(tiny_model)
    batch = next(iter(questions_of(tiny_model, tiny.make_pairs(4), Layout()).dataset()))
    part, results = {name: values[0] for name, values in batch.items()}, []
    for model.may_be_fast, seed in ((True, 1), (False, 1), (False, 2)):
        with tf.GradientTape() as tape:
            loss = model.pair_losses(part, Dropout(0.3, tf.constant([seed, 0]), part["pair_numbers"]))[0]["loss"]
        gradients = tape.gradient(loss, model.trainable_variables)
        results.append(np.concatenate([np.ravel(tf.convert_to_tensor(each)) for each in gradients]))
    np.testing.assert_allclose(results[0], results[1], atol=1e-4)
    assert np.abs(results[1] - results[2]).max() > 0.01


def test_plain_compile_fit_evaluate_and_predict(tiny_model):
    model = pct_tf.PCTModel.from_pretrained(tiny_model, "xnli")
    dataset = pct_tf.make_dataset(tiny.labelled(tiny.make_pairs(20)), "xnli", model=tiny_model, batch_size=8)
    model.compile(keras.optimizers.Adam(0.01))
    history = model.fit(dataset, epochs=4, verbose=0).history
    terms = [history[name][-1] for name in ("original_loss", "augmented_loss", "consistency_loss")]
    assert history["loss"][-1] == pytest.approx(sum(terms), rel=1e-5)
    assert model.evaluate(dataset, verbose=0, return_dict=True)["loss"] < history["loss"][0] - 1
    assert model.predict(dataset, verbose=0).shape == (20, 3)


def test_train_and_predict_steps_compile_once_under_xla_for_an_epoch_with_a_partial_batch(tiny_model):
    rows = tiny.labelled(tiny.make_pairs(21))
    dataset = pct_tf.make_dataset(rows, model=tiny_model, batch_size=8, parts=2, fixed_shapes=True)
    model = pct_tf.PCTModel.from_pretrained(tiny_model)
    # As on an accelerator, where nothing is compiled piece by piece.
    model.fuse = False
    model.compile(keras.optimizers.legacy.Adam(0.01))
    model.optimizer._create_all_weights(model.trainable_variables)
    train = tf.function(model.train_step, jit_compile=True)
    predict = tf.function(lambda batch: model(batch), jit_compile=True)
    for batch in dataset:
        assert np.isfinite(train(batch)["loss"])
        np.testing.assert_allclose(predict(batch), model(batch), atol=1e-4)
    for step in (train, predict):
        program = step.experimental_get_compiler_ir(batch)(stage="hlo")
        assert "<=" not in program, "XLA writes a dynamic dimension as <=N"
    assert [step.experimental_get_tracing_count() for step in (train, predict)] == [1, 1]
    assert int(model.optimizer.iterations) == 3


@pytest.mark.real
def test_packed_logits_equal_the_stock_models_on_xlm_r_base(real_data):
    pairs = load_scenario(load_task("xnli"), real_data, "dev", "transfer", sample=1).pairs
    model, questions = pct_tf.PCTModel.from_pretrained(), questions_of(DEFAULT_MODEL, pairs, Layout())
    rows = np.arange(len(pairs))
    part = {name: tf.constant(values[0]) for name, values in questions.batch(0, rows).items()}
    order = deal(rows, sum(view.lengths for view in questions.views(0)), 1, len(rows))[0]
    assert PADDING_PAIR not in order
    assert part["input_ids"].shape[0] < 2 * len(pairs)
    expected = stock_logits(model.backbone, questions.original, len(pairs)).numpy()[order]
    for model.may_be_fast in (False, True):
        np.testing.assert_allclose(model.mask_logits(part, Dropout(), 1, True)[0], expected, atol=1e-3)
        np.testing.assert_allclose(model.label_logits(part, Dropout()), expected[:, model.word_ids[:, 0]], atol=1e-3)

    tokenizer = make_setup(load_task("xnli"), Settings(), DEFAULT_MODEL).pretrained.tokenizer
    start = [0, *tokenizer.encode("The capital of France is")]
    ids = [*start, tokenizer.mask, *tokenizer.encode("."), 2]
    part = {"input_ids": tf.constant([ids]), "slots": tf.constant([[len(start)]])}
    logits = model.mask_logits(part, Dropout(), 1, True)[0]
    assert [tokenizer.piece(int(token)) for token in np.argsort(-logits[0])[:3]] == [
        "▁Paris",
        "▁Strasbourg",
        "▁Luxembourg",
    ]
