"""Training with no task: what it starts from, what it says, and what it refuses."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file

import pct_tf
from pct_tf.cli.main import main
from pct_tf.data.table import swapped
from pct_tf.deploy.loaded import load_version
from pct_tf.runs.plan import make_plan
from pct_tf.training import loop
from tests import tiny

ROWS = tiny.labelled(tiny.make_pairs(30))


def copies(count, start=0):
    """Half of the hypotheses repeat their premise, which the token match sees in any model."""
    pairs = tiny.make_pairs(count, labels=2, start=start)
    is_copy = pairs["label"] == 0
    hypotheses = pairs["premise"].where(is_copy, np.roll(pairs["hypothesis"], 20))
    return pairs[["premise"]].assign(hypothesis=hypotheses, label=np.where(is_copy, "same", "=other"))


def probabilities(run, rows):
    return run.predict(rows).filter(like="probability_").to_numpy()


@pytest.fixture(scope="module")
def run(tiny_nli, tmp_path_factory):
    return pct_tf.train(train=copies(40), model=tiny_nli, out=tmp_path_factory.mktemp("nli"))


def test_it_learns_from_a_file_alone_and_leaves_the_model_as_it_was(run, tiny_nli):
    assert run.labels == ("=other", "same")
    assert run.evaluate(copies(40, start=100))["average"] > 0.9
    before, after = load_file(tiny_nli / "model.safetensors"), tiny.run_weights(run.path)
    np.testing.assert_equal({name: after[name] for name in before}, before)


def test_company_and_loading_change_no_answer(run):
    rows, loaded = copies(9, start=100), pct_tf.load(run.path)
    np.testing.assert_allclose(probabilities(loaded, rows), probabilities(run, rows), atol=1e-6)
    np.testing.assert_allclose(probabilities(loaded, rows[4:5]), probabilities(run, rows)[4:5], atol=1e-5)


def test_a_long_premise_is_searched_and_a_long_hypothesis_flagged(tiny_nli, write, tmp_path, capsys):
    run = pct_tf.train(train=copies(40), model=tiny_nli, out=tmp_path / "run", order="matters")
    long = "The man sings. " * 200
    rows = pd.DataFrame(
        {"premise": ["A man.", "", long, "A man."], "hypothesis": [*["The man waits."] * 3, "😀 a" * 200]}
    )
    assert main(["predict", str(run.path), str(write(rows.to_csv(index=False)))]) == 0
    answers = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert ["passages" in each for each in answers] == [False, False, True, True]
    assert [each.get("cut") for each in answers] == [None, None, None, True]


def mixed(rows):
    """Swap the texts of every other pair of each label."""
    return pd.concat(
        [rows[np.arange(len(rows)) % 4 < 2], swapped(rows[np.arange(len(rows)) % 4 >= 2])], ignore_index=True
    )


def test_pairs_with_no_direction_give_a_model_that_ignores_the_order(tiny_nli, tmp_path):
    pct_tf.train(train=mixed(copies(80)), model=tiny_nli, out=tmp_path / "run")
    run, rows = pct_tf.load(tmp_path / "run"), copies(20, start=100)
    rows.loc[0] = ["The dog runs", "The man runs", "same"]  # of one length
    np.testing.assert_allclose(probabilities(run, swapped(rows)), probabilities(run, rows), atol=1e-5)
    assert run.evaluate(rows)["average"] > 0.8
    served = load_version(run.export(tmp_path / "export")).predict(swapped(rows).assign(language="").to_dict("list"))
    np.testing.assert_allclose(served["probabilities"], probabilities(run, rows), atol=1e-4)


def test_pairs_with_a_direction_keep_their_order(tiny_nli, tmp_path):
    rows = copies(80).assign(label=["holds", "other"] * 40)
    rows["premise"] += " The judge never sleeps, and the nurse reads."
    run = pct_tf.train(train=rows, model=tiny_nli, out=tmp_path)
    assert np.abs(probabilities(run, swapped(rows)) - probabilities(run, rows)).max() > 0.1


def test_a_task_that_the_read_out_has_learned_is_not_fine_tuned(tiny_nli, tmp_path):
    noise = copies(400).assign(label=np.random.default_rng(0).choice(["a", "b"], 400))
    runs = [
        pct_tf.train(train=rows, model=tiny_nli, out=tmp_path / str(n)) for n, rows in enumerate((copies(400), noise))
    ]
    assert [run._trained.folder.history()[-1]["epoch"] for run in runs] == [0, 3]
    assert make_plan(None, tmp_path / "new", train=copies(400), epochs=3).settings.fine_tune_below is None


def test_it_ends_with_a_score_beside_two_baselines(run):
    systems = run.validation["systems"]
    assert (run.validation["kind"], run.validation["pairs"]) == ("cross-validated", 40)
    assert systems["this model"]["interval"][0] > 0.7
    assert (systems["the majority label"]["verdict"], systems["word overlap"]["verdict"]) == ("better", "no better")


def test_labels_drawn_by_lot_get_a_plain_warning(tiny_nli, write, tmp_path, capsys):
    rows = ROWS.assign(label=np.random.default_rng(1).permutation(ROWS["label"]))
    file = write(rows.to_csv(index=False))
    assert main(["train", "--train", str(file), "--model", str(tiny_nli), "--out", str(tmp_path / "run")]) == 0
    out, notices = capsys.readouterr()
    assert "do not rely on this model" in notices and "Expect other languages to score lower" in notices
    assert "word overlap" in out


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (ROWS[:19], "needs 20 pairs or more"),
        (ROWS.assign(label="a"), "every pair .* has the label 'a'"),
        (ROWS.assign(label=["ya"] + ["yes", "no"] * 14 + ["no"]), "only one pair has the label 'ya'"),
        (copies(62).assign(label=[f"label {n % 31}" for n in range(62)]), "up to 30 labels"),
    ],
)
def test_pairs_beyond_the_limits_are_refused_and_nothing_is_written(tiny_nli, tmp_path, rows, message):
    with pytest.raises(pct_tf.InputError, match=message):
        pct_tf.train(train=rows, model=tiny_nli, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_thirty_labels_of_two_pairs_each_are_served(tiny_nli, tmp_path):
    rows = copies(60).assign(label=[f"label {n % 30}" for n in range(60)])
    found = probabilities(pct_tf.train(train=rows, model=tiny_nli, out=tmp_path), rows)
    assert found.shape == (60, 30) and np.allclose(found.sum(1), 1)


def test_a_wrong_start_is_refused_with_the_way_out(tiny_model, tmp_path):
    with pytest.raises(pct_tf.InputError, match=r"no classifier's head.*method='ft'"):
        pct_tf.train(train=ROWS, model=tiny_model, out=tmp_path)
    with pytest.raises(pct_tf.InputError, match="needs a task with label words"):
        pct_tf.train(train=ROWS, model=tiny_model, out=tmp_path, method="pct")


def test_it_starts_from_a_pct_run_and_then_stands_alone(trained_run, tmp_path):
    base = shutil.copytree(trained_run.path, tmp_path / "base")
    renamed = {"entailment": "c", "neutral": "a", "contradiction": "b"}
    rows = ROWS.assign(label=ROWS["label"].map(renamed))
    pct_tf.train(train=rows, model=base, out=tmp_path / "run")
    shutil.rmtree(base)
    assert pct_tf.load(tmp_path / "run").evaluate(rows[:24])["average"] > 0.9


def test_going_on_keeps_what_the_earlier_pairs_taught(run, tmp_path):
    contrary = copies(20, start=200).pipe(lambda rows: rows.assign(label=np.roll(rows["label"], 1)))
    later, rows = pct_tf.train(train=contrary, continue_from=run.path, out=tmp_path), copies(20, start=100)
    assert later.evaluate(rows)["average"] > 0.8
    assert np.abs(probabilities(later, rows) - probabilities(run, rows)).max() > 0.1


def test_fine_tuning_moves_the_upper_layers_alone_and_resumes(tiny_nli, tmp_path, monkeypatch, caplog):
    options = {"train": ROWS, "model": tiny_nli, "epochs": 4, "keep": "last", "learning_rate": 0.01}
    whole = pct_tf.train(out=tmp_path / "whole", **options)
    before, after = load_file(tiny_nli / "model.safetensors"), tiny.run_weights(whole.path)
    moved = {name for name in before if not np.array_equal(before[name], after[name])}
    assert "deberta.encoder.layer.1.output.dense.weight" in moved
    assert not [name for name in moved if "embeddings" in name or "layer.0" in name]

    log = loop.Trainer._log
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(loop.Trainer, "_log", lambda self: 1 / 0 if self.progress.step == 5 else log(self))
        pct_tf.train(out=tmp_path / "stopped", checkpoint_every=3, **options)
    resumed = pct_tf.train(out=tmp_path / "stopped", **options)
    assert "resuming at step 3 of 8" in caplog.text
    assert tiny.largest_difference(whole.path, resumed.path) < 1e-6


def test_fine_tuning_that_does_harm_is_not_kept(tiny_nli, tmp_path):
    run = pct_tf.train(train=copies(60), model=tiny_nli, out=tmp_path, epochs=1, learning_rate=5.0)
    assert (run._trained.folder.record().kept_epoch, run.validation["kind"]) == (0, "held out")
    assert pct_tf.load(tmp_path).evaluate(copies(40, start=100))["average"] > 0.9


def test_the_number_of_pairs_decides_on_fine_tuning_unless_a_flag_does(tmp_path):
    def epochs(pairs, **options):
        return make_plan(None, tmp_path, train=copies(pairs), **options).settings.epochs

    assert (epochs(50), epochs(50, epochs=2), epochs(1000, epochs=0)) == (0, 2, 0)
    assert epochs(1000) > 0
