"""Each method's contract, and the difference that defines each ablation."""

import shutil

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from safetensors.numpy import load_file

import pct_tf
from pct_tf.pct.questions import make_setup, method_prompt
from pct_tf.runs.plan import make_plan
from pct_tf.tasks import presets
from pct_tf.tasks.method import METHODS
from pct_tf.tasks.settings import Settings
from pct_tf.tasks.task_file import load_task
from pct_tf.tasks.template import Placeholder
from pct_tf.training.optimizers import WarmUpAndDecay, make_optimizer
from tests import tiny
from tests.contract import check_contract

XNLI, PAWSX = load_task("xnli"), load_task("pawsx")


@pytest.mark.parametrize("method", ["pct", "ft", "dp", "sp", "mp"])
def test_contract(tiny_model, tmp_path, method):
    preset = "paper-fullshot" if method == "pct" else f"{method}-fewshot"
    quick = {"epochs": 100, "learning_rate": 0.01, "dropout": 0.0, "keep": "last", "l2": 0.0}
    run = check_contract(tmp_path, model=tiny_model, preset=preset, **quick)
    own = {name.split(".")[0] for name in tiny.run_weights(run.path)} - {"roberta", "lm_head"}
    assert own == {"ft": {"classifier"}, "sp": {"soft_prompt"}, "mp": {"soft_prompt"}}.get(method, set())


@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
def test_half_precision_learns(tiny_model, tmp_path, precision):
    rows = tiny.labelled(tiny.make_pairs(6))
    options = {"preset": "paper-fullshot", "epochs": 30, "learning_rate": 0.02, "precision": precision}
    run = pct_tf.train("xnli", train=rows, model=tiny_model, out=tmp_path, **options)
    losses = pd.read_csv(run.path / "history.csv")["loss"]
    assert losses.iloc[-1] < losses.iloc[0] / 2
    assert {values.dtype for values in tiny.run_weights(run.path).values()} == {np.dtype("float32")}


def test_ablation_1_logs_the_kl_term_and_leaves_it_out_of_the_loss(tiny_model, tiny_data, tmp_path):
    pct_tf.train("pawsx", data_dir=tiny_data, model=tiny_model, out=tmp_path, consistency_weight=0, epochs=2)
    history = pd.read_csv(tmp_path / "history.csv")
    assert (history["consistency_loss"] > 1e-3).all()
    np.testing.assert_allclose(history["loss"], history["original_loss"] + history["augmented_loss"], rtol=1e-5)


def test_ablation_2_asks_only_pcts_english_question(tiny_model):
    pct, dp = (
        make_setup(XNLI, presets.resolve(XNLI, "paper-fullshot", {"method": m}), tiny_model) for m in ("pct", "dp")
    )
    assert (dp.prompt, dp.label_ids) == (pct.prompt, pct.label_ids)
    assert (dp.template_weights, dp.settings.templates, pct.settings.templates) == (None, "source", "own")


def test_ablations_3_and_4_change_the_questions_of_other_languages_alone(trained_run, tiny_data, tmp_path):
    run = pct_tf.load(shutil.copytree(trained_run.path, tmp_path / "run", ignore=shutil.ignore_patterns("evaluations")))
    for templates in ("own", "source"):
        assert (
            run.evaluate(data_dir=tiny_data, languages=["en", "ar"], templates=templates)["test"]["templates"]
            == templates
        )
    first, second = (pd.read_csv(path) for path in (run.path / "evaluations").glob("*.csv"))
    differs = (first["probability_neutral"] - second["probability_neutral"]).abs() > 2e-6
    assert set(first["group"][differs]) == {"ar"}


def test_ablation_5_moves_the_mask_of_arabic_and_urdu_alone():
    paper, ablated = XNLI.prompt().templates, XNLI.prompt("mask-last").templates
    assert [language for language in paper if paper[language] != ablated[language]] == ["ar", "ur"]
    assert all(template.items[-1] is Placeholder.MASK for template in ablated.values())


def test_over_the_whole_vocabulary_any_other_word_is_an_error(tiny_model, tiny_data, trained_run, tmp_path):
    raw = pct_tf.train("xnli", data_dir=tiny_data, model=tiny_model, out=tmp_path, epochs=1, learning_rate=1e-9)
    options = {"data_dir": tiny_data, "languages": ["en"]}
    assert raw.evaluate(**options, answers="vocabulary")["average"] == 0 < raw.evaluate(**options)["average"]
    trained = pct_tf.load(shutil.copytree(trained_run.path, tmp_path.with_name("trained")))
    assert trained.evaluate(**options, answers="vocabulary")["average"] == trained.evaluate(**options)["average"] > 0


def test_frozen_embeddings_stay_as_pretrained(tiny_model, tmp_path):
    pct_tf.train("xnli", train=tiny.labelled(tiny.make_pairs(6)), model=tiny_model, out=tmp_path, epochs=1)
    before, after = load_file(tiny_model / "model.safetensors"), tiny.run_weights(tmp_path)
    changed = {name for name in before if not np.array_equal(before[name], after[name])}
    assert "roberta.encoder.layer.0.output.dense.weight" in changed
    assert not any("embeddings" in name for name in changed)


def test_a_task_with_no_baseline_patterns_gets_them_from_its_own():
    soft, mixed = (str(method_prompt(PAWSX, METHODS[method], "default").templates["en"]) for method in ("sp", "mp"))
    assert soft == str(XNLI.prompt("soft").templates["en"])
    assert mixed.endswith("paraphrase or not? Answer: {soft}{soft}{soft}{soft}{mask}")


@pytest.mark.parametrize(
    ("preset", "expected"),
    [
        ("paper-fullshot", ("adam", 5e-5, 64, 2, "last", "linear", 0.1)),
        ("paper-large", ("rmsprop", 5e-6, 32, 1, "last", "constant", 0.0)),
        ("authors-code", ("rmsprop", 5e-5, 32, 2, "last", "constant", 0.0)),
        ("paper-fewshot", ("adam", 2e-5, 32, 50, "best", "linear", 0.1)),
        ("authors-fewshot", ("adam", 2e-5, 32, 50, "last", "linear", 0.1)),
        ("paper-pawsx", ("rmsprop", 5e-5, 32, 8, "best", "constant", 0.0)),
    ],
)
def test_presets_are_the_papers(preset, expected):
    s = presets.resolve(XNLI, preset, {})
    assert (s.optimizer, s.learning_rate, s.batch_size, s.epochs, s.keep, s.schedule, s.warmup) == expected
    assert (s.method.name, s.softmax, s.max_length, s.dropout, s.consistency_weight) == (
        "pct",
        "vocabulary",
        128,
        0.1,
        1,
    )
    assert s.prompt == ("authors" if preset.startswith("authors") else "default")
    assert not (s.fresh_templates or s.recut_batches or s.freeze_embeddings or s.match_share or s.calibration_pairs)


@pytest.mark.parametrize(
    ("name", "layers", "preset"), [("large-ears", 2, "paper-fullshot"), ("mine", 24, "paper-large")]
)
def test_a_models_depth_chooses_its_preset_and_its_name_does_not(tiny_data, tmp_path, name, layers, preset):
    model = tiny.write_checkpoint(tmp_path / name, hidden=2, layers=layers)
    assert make_plan("xnli", out=tmp_path / "run", data_dir=tiny_data, model=model).preset == preset


def test_a_flag_overrides_its_preset_and_is_recorded_as_a_change():
    settings = presets.resolve(XNLI, "paper-fewshot", {"epochs": 3, "seed": 9, "batch_size": 32})
    assert presets.changed_settings(XNLI, "paper-fewshot", settings) == {"epochs": 3}


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"epoch": 3}, "Did you mean 'epochs'"),
        ({"epochs": 0}, "at least 1"),
        ({"epochs": "3"}, "type int"),
        ({"learning_rate": float("nan")}, "above 0"),
        ({"optimizer": "sgd"}, "Choose from"),
        ({"prompt": "other"}, "unknown prompt"),
    ],
)
def test_wrong_settings_are_refused(overrides, message):
    with pytest.raises(pct_tf.InputError, match=message):
        presets.resolve(XNLI, "paper-fewshot", overrides)


def test_the_rate_warms_up_and_decays():
    rates = [float(WarmUpAndDecay(1.0, 100, 10, 0.1)(step)) for step in (0, 9, 10, 55, 100)]
    assert rates == pytest.approx([0.1, 1, 1, 0.55, 0.1])


def test_the_gradient_is_clipped_and_then_gets_its_l2_term():
    weights = [tf.Variable([10.0]), tf.Variable([-20.0])]
    optimizer, _ = make_optimizer(Settings(clip_norm=1.0, l2=0.01), 1, weights)
    optimizer.apply_gradients(zip([tf.constant([3.0]), tf.constant([4.0])], weights, strict=True))
    # Adam's first moment starts as a tenth of the gradient.
    seen = [10 * float(optimizer.get_slot(weight, "m")[0]) for weight in weights]
    assert seen == pytest.approx([3 / 5 + 0.1, 4 / 5 - 0.2])
