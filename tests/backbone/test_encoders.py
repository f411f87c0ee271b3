"""The packed forward passes of DeBERTa and BERT, against the stock model on one question at a time."""

import numpy as np
import pytest
import tensorflow as tf
from safetensors.numpy import load_file

import pct_tf
from pct_tf.backbone.packed_batches import prediction_batches
from pct_tf.backbone.pretrained import Pretrained
from pct_tf.backbone.weights import by_torch_name, load_backbone, torch_weights
from pct_tf.pct.pipeline import question_builder
from pct_tf.pct.questions import make_setup
from pct_tf.tasks.settings import Settings
from pct_tf.training.batching import PADDING_PAIR, Layout
from pct_tf.training.dropout import Dropout
from tests import tiny
from tests.contract import check_contract


@pytest.fixture(params=["tiny_deberta", "tiny_bert"])
def checkpoint(request):
    return request.getfixturevalue(request.param)


def test_every_weight_loads_and_saves_under_its_own_name(checkpoint):
    backbone = load_backbone(Pretrained.locate(checkpoint))
    backbone(input_ids=np.array([[1, 5, 2]], np.int32))
    np.testing.assert_equal(torch_weights(by_torch_name(backbone.weights)), load_file(checkpoint / "model.safetensors"))


@pytest.mark.parametrize(("fast", "fixed_shapes"), [(False, False), (True, False), (True, True)])
def test_packed_logits_and_gradients_equal_the_stock_models(checkpoint, xnli, fast, fixed_shapes):
    setup, pairs = make_setup(xnli, Settings(), checkpoint), tiny.make_pairs(4)
    model = pct_tf.PCTModel(load_backbone(setup.pretrained), setup.label_ids, augmented=False)
    model.may_be_fast = fast
    model.fuse, weights, words = not fixed_shapes, model.backbone.weights, [own[0] for own in setup.label_ids]
    questions = question_builder(setup).build_all(pairs["premise"], pairs["hypothesis"], np.zeros(len(pairs)))
    [(rows, batch)] = prediction_batches(questions, Layout(fixed_shapes=fixed_shapes), 128)
    places = np.flatnonzero(rows[0] != PADDING_PAIR)
    assert (batch["input_ids"][0] == setup.pretrained.tokenizer.special.start).sum(1).max() > 1, "rows are packed"

    def with_gradients(compute):
        with tf.GradientTape() as tape:
            logits = compute()
            loss = tf.reduce_sum(tf.square(logits))
        return [logits, *map(tf.convert_to_tensor, tape.gradient(loss, weights))]

    def packed():
        part = {name: tf.constant(values[0]) for name, values in batch.items()}
        return tf.gather(model.label_logits(part, Dropout()), places)

    def stock_logits(ids):
        is_second = np.arange(len(ids)) > ids.tolist().index(setup.pretrained.tokenizer.special.end)
        types = {"token_type_ids": is_second[None].astype(np.int32)} if model.architecture.has_token_types else {}
        return model.backbone(ids[None], **types).logits[0]

    def stock():
        at_masks = [stock_logits(questions[row])[questions.mask_positions[row]] for row in rows[0, places]]
        return tf.gather(tf.stack(at_masks), words, axis=1)

    ours = tf.function(lambda: with_gradients(packed), jit_compile=fixed_shapes)()
    for name, found, expected in zip(["logits", *by_torch_name(weights)], ours, with_gradients(stock), strict=True):
        np.testing.assert_allclose(found, expected, atol=2e-4, rtol=1e-4, err_msg=name)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["pct", "ft"])
def test_contract(checkpoint, tmp_path, method):
    options = {"preset": "paper-fullshot", "epochs": 100, "learning_rate": 0.01, "dropout": 0.0}
    check_contract(tmp_path, model=checkpoint, method=method, **options)
