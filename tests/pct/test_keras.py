"""PCTModel in the hands of someone who calls Keras himself."""

import importlib
import json
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
import tf_keras as keras
from scipy.special import softmax

import pct_tf
from pct_tf.report.formats import format_report
from pct_tf.report.sections import build_report
from tests import processes, tiny
from tests.processes import files_limited_to

ROWS = tiny.labelled(tiny.make_pairs(12))
UNLABELLED = (
    tiny.labelled(tiny.make_pairs(11, start=50)).drop(columns="label").assign(language=[*["en", "de"] * 5, "ar"])
)


def logits_of(model, pairs=UNLABELLED, **options):
    return model.predict(pct_tf.make_dataset(pairs, model=model, training=False, **options), verbose=0)


def fitted(model, optimizer=None):
    model.compile(optimizer or keras.optimizers.legacy.Adam(0.01))
    history = model.fit(pct_tf.make_dataset(ROWS, model=model, batch_size=4), epochs=2, verbose=0).history
    return model, history


@pytest.fixture(scope="module")
def model(tiny_model):
    return fitted(pct_tf.PCTModel.from_pretrained(tiny_model, prompt="authors", freeze_embeddings=True))[0]


@pytest.fixture(scope="module")
def logits(model):
    return logits_of(model)


def test_predict_gives_a_row_for_each_pair_in_order(model, logits, tiny_model):
    alone = [
        model(next(iter(pct_tf.make_dataset(UNLABELLED[i : i + 1], model=model, training=False)))) for i in (0, 5, 10)
    ]
    np.testing.assert_allclose(logits[[0, 5, 10]], np.concatenate(alone), atol=1e-5)
    assert np.ptp(logits, axis=0).min() > 1e-3
    np.testing.assert_allclose(logits_of(model, batch_size=4, parts=3, fixed_shapes=True), logits, atol=1e-5)
    shuffled = pct_tf.make_dataset(ROWS, "xnli", model=tiny_model, prompt="authors", batch_size=5)
    np.testing.assert_allclose(model.predict(shuffled, verbose=0), logits_of(model, ROWS), atol=1e-5)
    accuracy = model.evaluate(pct_tf.make_dataset(ROWS, model=model, training=False), return_dict=True, verbose=0)
    assert accuracy["accuracy"] == pytest.approx(np.mean(logits_of(model, ROWS).argmax(1) == np.arange(12) % 3))


def test_a_row_that_cannot_be_answered_is_refused_and_not_dropped(model):
    with pytest.raises(pct_tf.InputError, match="Each row needs an answer"):
        logits_of(model, UNLABELLED.assign(premise=["", *UNLABELLED["premise"][1:]]))


def test_a_keras_file_loads_in_another_process_with_no_other_file(model, logits, tmp_path):
    model.save(tmp_path / "m.keras")
    UNLABELLED.to_csv(tmp_path / "pairs.csv", index=False)
    script = """
import json, tf_keras, pct_tf
model = tf_keras.models.load_model("m.keras")
print(json.dumps(model.predict(pct_tf.make_dataset("pairs.csv", model=model, training=False), verbose=0).tolist()))
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    np.testing.assert_allclose(json.loads(done.stdout), logits, atol=1e-5)


def test_training_goes_on_from_a_keras_file(tiny_model, tmp_path):
    model = fitted(pct_tf.PCTModel.from_pretrained(tiny_model, prompt="soft"), keras.optimizers.Adam(0.01))[0]
    model.save(tmp_path / "m.keras")
    loaded = keras.models.load_model(tmp_path / "m.keras")
    for each in (model, loaded):
        each.fit(pct_tf.make_dataset(ROWS, model=each, batch_size=4), verbose=0)
    np.testing.assert_allclose(logits_of(loaded), logits_of(model), atol=1e-4)


def test_save_pretrained_loads_with_its_task_and_prompt(model, logits, tmp_path):
    model.save_pretrained(tmp_path / "saved")
    np.testing.assert_allclose(logits_of(pct_tf.PCTModel.from_pretrained(tmp_path / "saved")), logits, atol=1e-5)
    run = pct_tf.import_model(tmp_path / "saved", out=tmp_path / "run")
    np.testing.assert_allclose(run.predict(UNLABELLED).filter(like="probability"), softmax(logits, 1), atol=1e-5)
    with pytest.raises(pct_tf.InputError, match="did not write"):
        model.save_pretrained(run.path / "model")


def test_a_fitted_model_becomes_a_run_and_an_export(model, logits, tmp_path):
    run = pct_tf.import_model(model, out=tmp_path / "run")
    np.testing.assert_allclose(run.predict(UNLABELLED).filter(like="probability"), softmax(logits, 1), atol=1e-5)
    result = run.evaluate(ROWS)
    assert result["test"]["also_in_training"] == len(ROWS)
    assert re.search(r"PCT, trained by hand.*its recipe is unknown", format_report(build_report([result])), re.DOTALL)
    assert (run.export(tmp_path / "export") / "saved_model.pb").exists()
    with pytest.raises(pct_tf.InputError, match="holds another run"):
        pct_tf.import_model(model, out=run.path)
    pct_tf.train(train=ROWS, continue_from=run.path, out=tmp_path / "more", epochs=1)
    assert tiny.largest_difference(run.path, tmp_path / "more") > 0


class Penalised(pct_tf.PCTModel):
    """No term of its own depends on `shift` or on the layer, so only Keras's losses can move them."""

    def __init__(self, *args, pull=1.0, **kwargs):
        super().__init__(*args, **kwargs)
        self.pull, self.shift = pull, self.add_weight("shift", (), initializer="ones")
        self.extra = keras.layers.Dense(
            2, use_bias=False, kernel_initializer="ones", kernel_regularizer=keras.regularizers.L2(10)
        )

    def pair_losses(self, part, dropout):
        losses, logits = super().pair_losses(part, dropout)
        self.extra(logits)
        self.add_loss(self.pull * tf.square(self.shift))
        return losses, logits


def test_add_loss_and_regularizers_count_once_however_the_batch_is_split(tiny_model):
    model = Penalised.from_pretrained(tiny_model, pull=3.0)
    model.compile(keras.optimizers.legacy.SGD(0.01))
    logs = model.fit(pct_tf.make_dataset(ROWS, model=model, parts=3), verbose=0).history
    terms = sum(logs[name][0] for name in ("original_loss", "augmented_loss", "consistency_loss"))
    assert logs["loss"][0] == pytest.approx(terms + 3 + 10 * 6, rel=1e-5)
    assert model.shift.numpy() == pytest.approx(1 - 0.01 * 6)
    np.testing.assert_allclose(model.extra.kernel, 1 - 0.01 * 20, rtol=1e-6)


class Tilted(pct_tf.PCTModel):
    def __init__(self, *args, strength, **kwargs):
        super().__init__(*args, **kwargs)
        self.strength, self.tilt = strength, keras.layers.Dense(3)

    def label_logits(self, part, dropout):
        return self.strength * self.tilt(super().label_logits(part, dropout))


def test_a_subclass_survives_each_way_of_saving(tiny_model, tmp_path):
    model = Tilted.from_pretrained(tiny_model, strength=2)
    logits = logits_of(model)
    model.save(tmp_path / "m.keras")
    model.save_pretrained(tmp_path / "saved")
    for loaded in (
        keras.models.load_model(tmp_path / "m.keras", {"Tilted": Tilted}),
        Tilted.from_pretrained(tmp_path / "saved"),
    ):
        np.testing.assert_allclose(logits_of(loaded), logits, atol=1e-5)
    with pytest.raises(pct_tf.InputError, match=r"Tilted\.from_pretrained"):
        pct_tf.PCTModel.from_pretrained(tmp_path / "saved")
    pct_tf.import_model(model, out=tmp_path / "run")
    answers = pct_tf.load(tmp_path / "run", method=pct_tf.Method("Tilted", Tilted, {"strength": 2})).predict(UNLABELLED)
    np.testing.assert_allclose(answers.filter(like="probability"), softmax(logits, 1), atol=1e-5)


def test_keras_3_is_refused_by_name(model, tiny_model):
    keras_3 = importlib.import_module("keras")
    with pytest.raises(pct_tf.InputError, match="import tf_keras"):
        pct_tf.PCTModel.from_pretrained(tiny_model).compile(keras_3.optimizers.Adam())
    with pytest.raises(pct_tf.InputError, match=r"EarlyStopping.*import tf_keras"):
        model.fit(pct_tf.make_dataset(ROWS, model=model), callbacks=[keras_3.callbacks.EarlyStopping()])


def test_a_dataset_of_another_prompts_words_is_refused(model, tiny_model):
    with pytest.raises(pct_tf.InputError, match="another task, prompt or tokenizer"):
        model.fit(pct_tf.make_dataset(ROWS, model=tiny_model, prompt="discrete"))


def test_the_reference_runs_as_written(tiny_model, tmp_path, monkeypatch):
    page = (processes.CHECKOUT / "docs" / "reference.md").read_text()
    (program,) = (block for block in re.findall(r"```python\n(.*?)```", page, re.DOTALL) if "model.fit" in block)
    monkeypatch.chdir(tmp_path)
    ROWS.to_csv("pairs.csv", index=False)
    UNLABELLED.to_csv("new.csv", index=False)
    names = {}
    exec(program.replace("FacebookAI/xlm-roberta-base", str(tiny_model)), names)
    answers = names["run"].predict(pd.read_csv("new.csv")).filter(like="probability")
    np.testing.assert_allclose(answers, softmax(names["logits"], 1), atol=1e-5)


def test_save_pretrained_can_be_tried_again_after_a_full_disk(model, tmp_path):
    for _ in range(2):  # into a new folder, and then over a save
        before = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
        with files_limited_to(1000), pytest.raises(pct_tf.InputError, match="Free some space"):
            model.save_pretrained(tmp_path)
        assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == before
        model.save_pretrained(tmp_path)
