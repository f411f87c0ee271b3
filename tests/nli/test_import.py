"""Somebody's classifier as a run, and how reports treat it."""

import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file

import pct_tf
from pct_tf.cli.main import main
from tests import tiny


def test_nli_labels_in_any_order_and_case_become_xnlis(tmp_path, xnli):
    model = tiny.write_checkpoint(tmp_path / "model", labels=["CONTRADICTION", "Entailment", "neutral"])
    run, name = pct_tf.import_model(model, out=tmp_path / "run"), "classifier.out_proj.weight"
    assert run.labels == xnli.labels
    np.testing.assert_equal(tiny.run_weights(run.path)[name], load_file(model / "model.safetensors")[name][[1, 2, 0]])


def test_unnamed_labels_get_a_notice_and_can_be_named(tmp_path, caplog, capsys):
    model = tiny.write_checkpoint(tmp_path / "model", labels=["LABEL_0", "LABEL_1"])
    assert pct_tf.import_model(model, out=tmp_path / "run").labels == ("LABEL_0", "LABEL_1")
    assert "does not name its labels" in caplog.text
    command = ["import", str(model), "--out", str(tmp_path / "run"), "--labels", "spam, ham"]
    assert main(command) == 2 and "holds another run" in capsys.readouterr().err
    assert main([*command, "--overwrite"]) == 0 == main(command)
    assert pct_tf.load(tmp_path / "run").labels == ("spam", "ham")


@pytest.mark.parametrize(
    ("own", "given", "message"),
    [(None, None, "no classifier's head"), (["score"], None, "gives scores"), (["a", "b"], ["x"], "has 2 labels")],
)
def test_what_is_no_such_classifier_is_refused(tmp_path, own, given, message):
    with pytest.raises(pct_tf.InputError, match=message):
        pct_tf.import_model(tiny.write_checkpoint(tmp_path / "model", labels=own), out=tmp_path / "run", labels=given)
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
def test_ft_goes_on_from_an_import_and_from_its_own_export(tiny_nli, tmp_path):
    rows, still = tiny.labelled(tiny.make_pairs(6)), {"epochs": 1, "learning_rate": 1e-9, "keep": "last"}
    imported = pct_tf.import_model(tiny_nli, out=tmp_path / "imported")
    with pytest.raises(pct_tf.InputError, match="holds an imported model"):
        pct_tf.train("xnli", train=rows, out=imported.path)
    later = pct_tf.train(train=rows, continue_from=imported.path, out=tmp_path / "later", **still)
    exported = later.export(tmp_path / "export", to="huggingface")
    again = pct_tf.train("xnli", train=rows, method="ft", model=exported, out=tmp_path / "again", **still)
    assert tiny.largest_difference(imported.path, again.path) < 1e-6


def test_a_report_sets_it_apart_and_names_test_pairs_that_it_has_seen(trained_run, tiny_data, tmp_path, capsys):
    model = tiny.write_checkpoint(tmp_path / "xlm-roberta-large-xnli", labels=tiny.NLI_LABELS)
    ours = shutil.copytree(trained_run.path, tmp_path / "runs/pct", ignore=shutil.ignore_patterns("evaluations"))
    pct_tf.load(ours).evaluate(data_dir=tiny_data, languages=["en", "de"])
    imported = pct_tf.import_model(model, out=tmp_path / "runs/theirs").path
    assert main(["evaluate", str(imported), "--data-dir", str(tiny_data), "--languages", "en,de"]) == 0
    assert "trained on XNLI's test pairs" in capsys.readouterr().err
    assert main(["report", str(tmp_path / "runs"), "--format", "markdown", "--out", str(tmp_path / "report")]) == 0
    report = capsys.readouterr().out
    assert "no equal of the papers' systems" in report and "trained on XNLI's test pairs" in report
    assert "**" not in report, "nothing competes for bold"
    assert len((tmp_path / "report/comparisons.csv").read_text().splitlines()) <= 1
