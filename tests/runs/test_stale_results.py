"""A stored result is tied to all that it depends on."""

import json
import re
import shutil

import pandas as pd
import pytest

import pct_tf
from pct_tf.cli.main import main
from pct_tf.runs.basis import read_current_results
from tests import tiny


def french(start):
    return tiny.labelled(tiny.make_pairs(21, language="fr", start=start))


def test_a_result_is_read_back_until_it_is_asked_for_again(run, rows, tmp_path, caplog, monkeypatch):
    first = run.evaluate(rows)
    monkeypatch.setattr("pct_tf.runs.trained.Trained.compute_all", lambda *_: 1 / 0)
    assert pct_tf.load(shutil.copytree(run.path, tmp_path / "copy")).evaluate(rows)["average"] == first["average"]
    with pytest.raises(ZeroDivisionError):
        run.evaluate(rows, rescore=True)
    shutil.rmtree(run.path / "model")
    assert run.evaluate(rows) == first == read_current_results([run.path])[0]


@pytest.mark.parametrize("changed", ["the weights", "task.toml"])
def test_other_weights_or_another_task_give_the_true_score(run, rows, tiny_model, caplog, changed):
    before = run.evaluate(rows)["average"]
    if changed == "the weights":
        shutil.copy(tiny_model / "model.safetensors", run.path / "model")
    else:
        text = (run.path / "task.toml").read_text()
        moved = {'"yes"': '"may"', '"may"': '"no"', '"no"': '"yes"'}
        (run.path / "task.toml").write_text(re.sub("|".join(moved), lambda word: moved[word[0]], text))
    assert read_current_results([run.path]) == []
    assert f"{changed} changed" in caplog.text
    true = (run.predict(rows)["label"] == rows["label"]).mean()
    assert run.evaluate(rows)["average"] == pytest.approx(true) and true < before - 0.1
    assert [result["average"] for result in read_current_results([run.path])] == [pytest.approx(true)]


def test_other_weights_are_noticed_without_run_json_and_by_the_calibration(run, rows, tiny_model):
    run.calibrate(french(100))
    run.evaluate(rows)
    (run.path / "run.json").unlink()
    shutil.copy(tiny_model / "model.safetensors", run.path / "model")
    assert read_current_results([run.path]) == []
    with pytest.raises(pct_tf.InputError, match="the offsets of fr were found for other weights"):
        run.predict(rows)
    run.calibrate(french(100), replace=True)
    assert run.predict(rows)["label"].notna().all()


def test_ids_added_to_a_file_give_the_wider_interval(run):
    english = tiny.labelled(tiny.make_pairs(40, start=100)).assign(label=["neutral", "entailment"] * 20)
    both = pd.concat([english, english.assign(language="fr", premise=english["premise"] + " fr")], ignore_index=True)
    narrow, wide = (run.evaluate(rows)["interval"] for rows in (both, both.assign(pair_id=[*range(40)] * 2)))
    assert wide[1] - wide[0] > 1.2 * (narrow[1] - narrow[0])


@pytest.mark.parametrize("version", [1, 2])
def test_a_replaced_calibrations_score_leaves_the_report_and_the_card(run, tmp_path, capsys, version):
    run.calibrate(french(100))
    run.evaluate(french(200), calibrated=False)
    run.evaluate(french(200))
    for path in [*run.path.glob("evaluations/*.json"), run.path / "calibration.json"] if version == 1 else ():
        content = {key: value for key, value in json.loads(path.read_text()).items() if key not in ("basis", "weights")}
        path.write_text(json.dumps({**content, "format_version": 1}))
    assert len(read_current_results([run.path])) == 2
    run.calibrate(french(100), distribution={"entailment": 8, "neutral": 1, "contradiction": 1}, replace=True)
    assert main(["report", str(run.path)]) == 0
    shown = capsys.readouterr()
    assert "calibrated" not in shown.out.lower() and "calibration.json changed" in shown.err
    card = (run.export(tmp_path / "export", to="huggingface") / "README.md").read_text()
    assert "had not been evaluated as it answers now" in card
    run.evaluate(french(200))
    card = (run.export(tmp_path / "again", to="huggingface") / "README.md").read_text()
    assert "calibrated: `True`" in card and "calibrated: `False`" not in card


def test_a_continued_run_knows_the_earlier_pairs_and_says_that_it_drops_the_calibration(run, rows, tmp_path, caplog):
    run.calibrate(french(100))
    later = pct_tf.train("xnli", train=french(200)[:6], out=tmp_path / "later", continue_from=run.path, epochs=1)
    assert "stays with that run" in caplog.text
    result = later.evaluate(pd.concat([rows, french(200)]))
    assert (result["test"]["training_pairs_left_out"], list(result["languages"])) == (24 + 6, ["fr"])
    assert result["languages"]["fr"]["n"] == len(french(200)) - 6


def test_a_run_knows_the_pairs_of_every_run_that_it_comes_from(run, rows, tmp_path):
    child = pct_tf.train("xnli", train=french(200)[:6], out=tmp_path / "child", model=run.path, epochs=1)
    last = pct_tf.train("xnli", train=french(300)[:6], out=tmp_path / "last", model=child.path, epochs=1)
    assert last.evaluate(rows)["test"]["also_in_training"] == len(rows)


def test_two_calibrations_at_once_keep_both_or_say_so(run, monkeypatch):
    other, compute = pct_tf.load(run.path), run._trained.compute_all
    other._trained._predictor = run._trained.predictor()

    def meanwhile(language):
        pairs = french(300).assign(language=language)
        monkeypatch.setattr(run._trained, "compute_all", lambda *given: other.calibrate(pairs) and compute(*given))

    meanwhile("de")
    assert set(run.calibrate(french(100))) == set(run._trained.calibration().offsets) == {"de", "fr"}
    meanwhile("es")
    with pytest.raises(pct_tf.InputError, match=r"already calibrated for es\. Pass replace=True"):
        run.calibrate(french(100).assign(language="es"))
