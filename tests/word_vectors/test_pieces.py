"""The default word-vector models, which take their table from a model's pieces."""

import json
import shutil

import numpy as np
import pytest

import pct_tf
from pct_tf.deploy.loaded import load_version
from pct_tf.report.sections import build_report
from pct_tf.word_vectors import piece_table
from pct_tf.word_vectors.length_batches import CodeSwitching, Sentences
from pct_tf.word_vectors.vectors import unit_length
from tests import tiny
from tests.contract import check_contract
from tests.word_vectors import made_up

SMALL = {"hidden_size": 16, "batch_size": 12, "learning_rate": 0.01, "dropout": 0.0}


@pytest.fixture(scope="module")
def minilm(tiny_model, tmp_path_factory):
    """Like the default model: BERT's architecture with XLM-R's tokenizer."""
    spare = json.loads((tiny_model / "config.json").read_text())["vocab_size"]
    folder = tiny.write_checkpoint(tmp_path_factory.mktemp("minilm"), kind="bert", spare_ids=spare)
    (folder / "vocab.txt").unlink()
    shutil.copy(tiny_model / "sentencepiece.bpe.model", folder)
    return folder


@pytest.mark.parametrize("method", ["bilstm", "attention"])
def test_a_run_keeps_the_contract_reads_any_language_and_stands_alone(method, minilm, tmp_path):
    model = shutil.copytree(minilm, tmp_path / "model")
    options = {"epochs": 25, "keep": "last", "code_switching": 0.05, **SMALL}
    run = check_contract(tmp_path, tiny.make_pairs(48), method=method, model=model, **options)
    shutil.rmtree(model)
    assert tiny.run_weights(run.path)["table"].dtype == np.int8
    rows = tiny.labelled(tiny.make_pairs(6)).assign(language=["zh", "th", "", "xx", "en", "fr"])
    rows.loc[0, "premise"] = "火车八点开。"
    expected = pct_tf.load(run.path).predict(rows)
    served = load_version(run.export(tmp_path / "export")).predict(rows.drop(columns="label").to_dict("list"))
    np.testing.assert_allclose(served["probabilities"], expected.filter(like="probability_"), atol=1e-5)


def test_a_users_file_with_no_task_trains_calibrates_and_is_not_shown_as_dallis(tiny_bert, tmp_path):
    rows = tiny.make_pairs(60, labels=2)[["premise", "hypothesis", "label"]]
    rows["label"] = rows["label"].map({0: "same", 1: "other"})
    run = pct_tf.train(train=rows, method="attention", model=tiny_bert, out=tmp_path / "run", hidden_size=16)
    assert run.validation["kind"] == "held out" and run._trained.settings.epochs > 4
    others = tiny.make_pairs(30, labels=2, language="th", start=100).drop(columns="label")
    assert list(run.calibrate(others, distribution={"same": 9, "other": 1})) == ["th"]
    (system,) = build_report([run.evaluate(rows)]).sections[0].systems
    assert system.name.startswith("matching attention") and system.counterpart is None


def test_smoothing_brings_noisy_translations_together():
    random = np.random.default_rng(0)
    embeddings = (random.normal(size=(200, 1, 256)) + 1.2 * random.normal(size=(200, 20, 256))).reshape(4000, 256)

    def cosine_of_translations(vectors):
        groups = unit_length(vectors).reshape(200, 20, -1)[1:]
        return np.einsum("ij,ij->i", groups[:, 0], groups[:, 1]).mean()

    assert cosine_of_translations(embeddings) < 0.45
    levels = piece_table._smoothed(embeddings.astype(np.float32))
    assert cosine_of_translations(levels) > 0.75 and not levels[0].any()


def test_code_switching_replaces_its_share_with_neighbours_however_the_batch_is_split():
    matrix = unit_length(np.random.default_rng(0).normal(size=(3000, 8)))
    ids = np.random.default_rng(1).integers(1, 3000, (4, 500))
    ids[:, 400:] = 0
    switch = CodeSwitching(
        matrix, dict.fromkeys(("premise", "hypothesis"), Sentences(ids.ravel(), np.array([2000]))), 0.3
    )
    switched = switch(ids[None], np.arange(4)[None], [1, 0])[0]
    is_new = switched != ids
    assert is_new[:, :400].mean() == pytest.approx(0.3, abs=0.04) and not is_new[:, 400:].any()
    assert np.einsum("ij,ij->i", matrix[ids[is_new]], matrix[switched[is_new]]).min() > 0.7
    np.testing.assert_array_equal(switch(ids[2:, None, :450], np.array([[2], [3]]), [1, 0])[:, 0], switched[2:, :450])


def test_one_file_of_vectors_serves_every_language(aligned_vectors, tmp_path):
    rows = tiny.labelled(made_up.pairs(24))
    options = {"vectors": aligned_vectors / "en.vec", "epochs": 1, **SMALL}
    run = pct_tf.train("xnli", train=rows, preset="dalli-attention", out=tmp_path / "run", **options)
    english, other = (pct_tf.load(run.path).predict(rows.assign(language=code)) for code in ("en", "sw"))
    assert english.equals(other) and english["probability_neutral"].nunique() > 1
    assert (run.export(tmp_path / "export") / "saved_model.pb").exists()
