"""Both classifiers, through the same calls as every other method."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

import pct_tf
from pct_tf.cli.main import main
from pct_tf.tasks import presets
from pct_tf.tasks.task_file import load_task
from tests import tiny
from tests.contract import check_contract
from tests.word_vectors import made_up

SMALL = {"hidden_size": 16, "batch_size": 12, "learning_rate": 0.01, "dropout": 0.0}
ENGLISH = tiny.labelled(made_up.pairs(12))


def probabilities(table):
    return table.filter(like="probability_").to_numpy()


def in_language(language):
    return tiny.labelled(made_up.pairs(12, language))


def train_further(run, out, **options):
    return pct_tf.train("xnli", continue_from=run.path, out=out, **options)


@pytest.fixture(scope="module", params=["dalli-bilstm", "attention"])
def run(request, tmp_path_factory):
    """It has passed the contract, on English alone, and its folder of vectors is gone."""
    folder = tmp_path_factory.mktemp(request.param)
    vectors = made_up.write_aligned(folder / "vectors")
    options = {"epochs": 25, "keep": "last", "schedule": "constant", **SMALL}
    trained = check_contract(folder, made_up.pairs(48), preset=request.param, vectors=vectors, **options)
    shutil.rmtree(vectors)
    return trained


def test_each_language_is_read_in_its_own_table(run):
    english = probabilities(run.predict(ENGLISH))
    np.testing.assert_allclose(probabilities(run.predict(in_language("fr"))), english, atol=1e-5)
    mislabelled = run.predict(in_language("fr").assign(language="de"))
    assert np.abs(probabilities(mislabelled) - english).max() > 0.3


@pytest.mark.parametrize("scenario", ["transfer", "translate-test", "cross"])
def test_with_perfect_vectors_a_scenario_gives_the_english_answers(run, made_up_data, scenario):
    result = run.evaluate(data_dir=made_up_data, scenario=scenario, languages=["fr", "de"])
    assert list(result["languages"]) == ["fr", "de"]
    assert result["average"] > 0.9
    kept = pd.read_csv(next(run.path.glob(f"evaluations/xnli-test-{scenario}-*.csv")))
    english = probabilities(run.predict(tiny.labelled(made_up.pairs(12, start=200))))
    np.testing.assert_allclose(probabilities(kept), np.tile(english, (2, 1)), atol=1e-5)


def test_a_moved_run_predicts_the_same_from_the_command_line(run, tmp_path, capsys):
    expected = probabilities(run.predict(in_language("de")))
    in_language("de").to_csv(tmp_path / "pairs.csv", index=False)
    moved = run.path.rename(tmp_path / "moved")
    try:
        assert main(["predict", str(moved), str(tmp_path / "pairs.csv")]) == 0
    finally:
        moved.rename(run.path)
    answers = [list(json.loads(line)["probabilities"].values()) for line in capsys.readouterr().out.splitlines()]
    np.testing.assert_allclose(answers, expected, atol=1e-5)


def test_the_saved_model_equals_predict(run, tmp_path):
    import tensorflow as tf

    odd = ENGLISH[:3].assign(premise=["THE Cook’s 7 zebras!", "the man sings " * 100, "\u00ad"])
    rows = pd.concat([ENGLISH, in_language("fr"), odd], ignore_index=True)
    expected = run.predict(rows)
    loaded = tf.saved_model.load(str(run.export(tmp_path / "export")))

    def serve(table):
        columns = {name: tf.constant(table[name].tolist(), tf.string) for name in ("premise", "hypothesis", "language")}
        return loaded.signatures["serving_default"](**columns)

    answers = serve(rows)
    np.testing.assert_allclose(answers["probabilities"], probabilities(expected), atol=1e-5)
    assert [label.decode() for label in answers["label"].numpy()] == expected["label"].tolist()
    assert serve(rows[:0])["probabilities"].shape == (0, 3)
    with pytest.raises(tf.errors.InvalidArgumentError, match="word vectors only for en, de, fr"):
        serve(rows.assign(language="el"))


def test_fine_tuning_starts_from_the_run_and_leaves_the_vectors_frozen(run, made_up_data, tmp_path):
    words = ["train", "--task", "xnli", "--from", run.path, "--data-dir", made_up_data, "--out", tmp_path]
    words += ["--scenario", "cross", "--train-languages", "fr", "--epochs", "1", "--learning-rate", "1e-4"]
    assert main(list(map(str, words))) == 0
    assert 0 < tiny.largest_difference(run.path, tmp_path) < 1e-3
    np.testing.assert_array_equal(tiny.run_weights(tmp_path)["table"], tiny.run_weights(run.path)["table"])
    assert json.loads((tmp_path / "run.json").read_text())["data"]["train_rows"] == 30


@pytest.mark.parametrize("run", ["attention"], indirect=True)
class TestEitherClassifier:
    def test_fine_tuning_may_bring_a_new_language(self, run, tmp_path):
        vectors = made_up.write_aligned(tmp_path / "vectors", ("en", "es"))
        spanish = in_language("es")
        tuned = train_further(run, tmp_path / "run", train=spanish, vectors=vectors, epochs=1, learning_rate=1e-9)
        shutil.rmtree(vectors)
        answers = probabilities(pct_tf.load(tuned.path).predict(spanish))
        np.testing.assert_allclose(answers, probabilities(run.predict(ENGLISH)), atol=1e-5)

    def test_fine_tuning_refuses_what_the_weights_do_not_fit(self, run, tmp_path):
        other = made_up.write_aligned(tmp_path / "vectors", seed=1)
        for options, message in (({"vectors": other}, "not those that the run"), ({"hidden_size": 8}, "cannot change")):
            with pytest.raises(pct_tf.InputError, match=message):
                train_further(run, tmp_path / "run", train=ENGLISH, **options)

    @pytest.mark.parametrize(("language", "message"), [("el", "en,de,fr, and none for el"), ("zh", "without spaces")])
    def test_a_language_without_vectors_is_refused(self, run, language, message):
        with pytest.raises(pct_tf.InputError, match=message):
            run.predict(ENGLISH.assign(language=language))

    def test_unknown_words_and_long_sentences_draw_notices(self, run, tmp_path, capsys):
        rows = in_language("fr").assign(language="de")
        rows.loc[0, "premise"] = "word " * 200
        rows.to_csv(tmp_path / "pairs.csv", index=False)
        assert main(["predict", str(run.path), str(tmp_path / "pairs.csv")]) == 0
        notices = capsys.readouterr().err
        assert "cut to 128 words" in notices
        assert "100% of the words read as de have no vector" in notices

    @pytest.mark.parametrize("damage", ["weights", "words"])
    def test_a_damaged_model_is_refused(self, run, tmp_path, damage):
        model = shutil.copytree(run.path, tmp_path / "run") / "model"
        if damage == "weights":
            (model / "model.safetensors").write_bytes((model / "model.safetensors").read_bytes()[:-100])
        else:
            record = json.loads((model / "words.json").read_text())
            record["words"]["en"].pop()
            (model / "words.json").write_text(json.dumps(record))
        with pytest.raises(
            pct_tf.InputError, match=r"model\.safetensors.*([Cc]opy the run folder|training command) again"
        ):
            pct_tf.load(model.parent).predict(ENGLISH)


@pytest.mark.parametrize(
    ("preset", "expected"),
    [("dalli-bilstm", ("bilstm", "adam", 0.01, 0.5)), ("dalli-attention", ("attention", "adagrad", 0.1, 0.3))],
)
def test_the_named_presets_are_the_dissertations(preset, expected):
    settings = presets.resolve(load_task("xnli"), preset, {})
    assert (settings.method.name, settings.optimizer, settings.learning_rate, settings.dropout) == expected
    assert (settings.hidden_size, settings.batch_size, settings.schedule) == (200, 128, "plateau")
    assert not settings.matching and not settings.code_switching


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"vectors": "nowhere", "code_switching": 0.5}, "without `vectors`"),
        ({"vectors": "nowhere"}, "is not a folder"),
        ({"vectors": "nowhere", "precision": "bfloat16"}, "float32 only"),
    ],
)
def test_wrong_settings_are_refused_before_a_run_is_made(tmp_path, options, message):
    with pytest.raises(pct_tf.InputError, match=message):
        pct_tf.train("xnli", train=ENGLISH, method="bilstm", out=tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()
