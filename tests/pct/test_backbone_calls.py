"""PCTModel calls the model that it wraps, so a change to that model changes the answers."""

import json
import shutil

import numpy as np
import pytest
import tensorflow as tf
import tf_keras as keras
import transformers
from scipy.special import softmax

import pct_tf
from pct_tf.backbone.encoder import Encoder
from pct_tf.backbone.fast_encoder import FastEncoder
from pct_tf.training.dropout import Dropout
from tests import tiny

ROWS = tiny.labelled(tiny.make_pairs(6))
RECIPE = {"train": ROWS, "preset": "paper-fullshot", "epochs": 2, "learning_rate": 0.01}


def padded(folder, rows=ROWS, language="en", left=False):
    questions = [
        pct_tf.prompt("xnli", language, row.premise, row.hypothesis, model=folder) for row in rows.itertuples()
    ]
    ids = keras.utils.pad_sequences(
        [each["input_ids"] for each in questions], 64, value=-1, padding="pre" if left else "post"
    )
    return {
        "input_ids": np.where(ids < 0, tiny.PAD, ids).astype(np.int64),
        "attention_mask": (ids >= 0).astype(np.int64),
    }


def stock_logits(model, batch):
    logits = model.backbone(**{name: tf.cast(values, tf.int32) for name, values in batch.items()}).logits.numpy()
    return logits[batch["input_ids"] == model.backbone.config.vocab_size - 1][:, model.word_ids[:, 0]]


def packed_logits(model):
    return model.predict(pct_tf.make_dataset(ROWS, model=model, training=False), verbose=0)


def with_config(folder, copy, **changes):
    config = shutil.copytree(folder, copy) / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | changes))
    return copy


def use_relu(backbone):
    for layer in backbone.roberta.encoder.layer:
        layer.intermediate.intermediate_act_fn = tf.nn.relu


def drop_a_layer(backbone):
    backbone.roberta.encoder.layer = backbone.roberta.encoder.layer[:1]
    backbone.config.num_hidden_layers = 1


def double_the_head(backbone):
    call = backbone.lm_head.call
    backbone.lm_head.call = lambda states: 2 * call(states)


@pytest.mark.parametrize("change", [use_relu, drop_a_layer, double_the_head])
@pytest.mark.parametrize("in_a_run", [False, True])
def test_a_change_to_the_backbone_changes_the_answers(tiny_model, tmp_path, change, in_a_run):
    model, batch = pct_tf.PCTModel.from_pretrained(tiny_model), padded(tiny_model)
    model.may_be_fast, before = in_a_run, stock_logits(model, batch)
    assert type(model.encoder) is (FastEncoder if in_a_run else Encoder)
    change(model.backbone)
    after = stock_logits(model, batch)
    assert np.abs(after - before).max() > 0.01
    np.testing.assert_allclose(packed_logits(model), after, atol=1e-5)
    for store in (model.save_pretrained, lambda out: pct_tf.import_model(model, out=out), lambda _: model.get_config()):
        with pytest.raises(pct_tf.InputError, match="loading it would lose the change"):
            store(tmp_path / "saved")


def test_a_replaced_outer_call_is_refused(tiny_model):
    model = pct_tf.PCTModel.from_pretrained(tiny_model)
    model.backbone.roberta.call = lambda *args, **kwargs: None
    with pytest.raises(pct_tf.InputError, match=r"MainLayer\.call was replaced"):
        model(padded(tiny_model))


def test_a_changed_dropout_rate_is_used(tiny_model):
    model = pct_tf.PCTModel.from_pretrained(tiny_model, dropout=0.0)
    part = {name: values[0] for name, values in next(iter(pct_tf.make_dataset(ROWS, model=model))).items()}
    training = [model.label_logits(part, Dropout(0.0, tf.constant([1, 0]), part["pair_numbers"]))]
    model.backbone.roberta.embeddings.dropout.rate = 0.5
    training += [model.label_logits(part, Dropout(0.0, tf.constant([1, 0]), part["pair_numbers"])) for _ in range(2)]
    assert np.abs(training[0] - training[1]).max() > 0.01
    np.testing.assert_array_equal(*training[1:])


def test_the_stock_layers_compute_in_bfloat16_when_asked(tiny_model):
    exact, rounded = (pct_tf.PCTModel.from_pretrained(tiny_model, precision=name) for name in ("float32", "bfloat16"))
    assert 1e-5 < np.abs(exact(padded(tiny_model)) - rounded(padded(tiny_model))).max() < 0.1


def test_a_config_that_the_fast_encoder_lacks_takes_the_stock_layers(tiny_model, tmp_path):
    relu = with_config(tiny_model, tmp_path / "relu", hidden_act="relu")
    run = pct_tf.train("xnli", model=relu, out=tmp_path / "run", **RECIPE)
    by_hand = pct_tf.PCTModel.from_pretrained(run.path / "model")
    expected = softmax(stock_logits(by_hand, padded(relu)), 1)
    np.testing.assert_allclose(pct_tf.load(run.path).predict(ROWS).filter(like="probability"), expected, atol=1e-5)
    assert (run.export(tmp_path / "export") / "saved_model.pb").exists()  # which compares its answers with the run's
    for options in ({"to": "litert"}, {"int8_embeddings": True}):
        with pytest.raises(pct_tf.InputError, match="hidden_act = 'relu'"):
            run.export(tmp_path / "small", **options)


@pytest.mark.parametrize("change", [{"is_decoder": True}, {"position_embedding_type": "relative_key"}])
def test_a_config_that_no_path_computes_is_refused_by_name(tiny_model, tmp_path, change):
    with pytest.raises(pct_tf.InputError, match=next(iter(change))):
        pct_tf.PCTModel.from_pretrained(with_config(tiny_model, tmp_path / "other", **change))


class Adapter(keras.layers.Layer):
    def __init__(self, inner):
        super().__init__()
        self.inner, self.gain = inner, self.add_weight("gain", (), initializer="ones")

    def call(self, inputs):
        return self.gain * self.inner(inputs)


class Adapted(pct_tf.PCTModel):
    def __init__(self, backbone, *args, **kwargs):
        attention = backbone.roberta.encoder.layer[0].attention.self_attention
        attention.value = Adapter(attention.value)
        super().__init__(backbone, *args, **kwargs)


def test_a_methods_change_to_the_backbone_is_trained_stored_and_exported(tiny_model, tmp_path):
    method = pct_tf.Method("adapted", Adapted)
    run = pct_tf.train("xnli", model=tiny_model, out=tmp_path / "run", method=method, **RECIPE)
    assert abs(tiny.run_weights(run.path)["method.0"] - 1) > 0.005
    answers = run.predict(ROWS).filter(like="probability")
    np.testing.assert_allclose(
        pct_tf.load(run.path, method=method).predict(ROWS).filter(like="probability"), answers, atol=1e-6
    )
    with pytest.raises(pct_tf.InputError, match="changes how it predicts"):
        pct_tf.load(run.path).predict(ROWS)
    assert (run.export(tmp_path / "export") / "saved_model.pb").exists()


@pytest.mark.parametrize("left", [False, True])
def test_a_padded_batch_gives_the_stock_models_logits(tiny_model, left):
    model, batch = pct_tf.PCTModel.from_pretrained(tiny_model), padded(tiny_model, left=left)
    batch["input_ids"][0, 32 if left else 3] = tiny.START  # as a tokenizer gives for a text that spells <s>
    batch["attention_mask"][0, 32 if left else 3] = 1
    expected = stock_logits(model, batch)
    np.testing.assert_allclose(model(transformers.BatchEncoding(batch)), expected, atol=1e-5)
    np.testing.assert_allclose(model.predict(batch, batch_size=4, verbose=0), expected, atol=1e-5)
    with pytest.raises(pct_tf.InputError, match="mask token"):
        model({name: values[:, :8] for name, values in batch.items()})


def test_a_users_own_stock_model_trains_on_padded_pairs_of_questions(tiny_model):
    loaded = pct_tf.PCTModel.from_pretrained(tiny_model, dropout=0.0)
    own = pct_tf.PCTModel(transformers.TFXLMRobertaForMaskedLM(loaded.backbone.config), loaded.word_ids, dropout=0.0)
    own.backbone.set_weights(loaded.backbone.get_weights())
    views, labels = [padded(tiny_model, language=code) for code in ("en", "de")], np.arange(len(ROWS)) % 3
    batch = {name: np.stack([view[name] for view in views], 1) for name in views[0]}
    vocabulary = [
        loaded.backbone(**view).logits[view["input_ids"] == loaded.setup.pretrained.tokenizer.mask] for view in views
    ]
    own.compile(keras.optimizers.legacy.SGD(0.1))
    losses = own.fit(batch, labels, epochs=2, verbose=0).history["loss"]
    assert losses[0] == pytest.approx(
        np.mean(loaded.loss_terms(*vocabulary, tf.constant(loaded.word_ids[labels]))["loss"]), rel=1e-5
    )
    assert losses[1] < losses[0]
    own.compile(keras.optimizers.legacy.SGD(0.1))
    with pytest.raises(pct_tf.InputError, match="2 labelled question"):
        own.fit(views[0], labels, verbose=0)
