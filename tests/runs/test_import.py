"""Somebody's classifier as a run, and how reports treat it."""

import json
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


def edit_config(model, **changes):
    (model / "config.json").write_text(json.dumps(json.loads((model / "config.json").read_text()) | changes))


def test_labels_may_be_named_in_label2id_alone(tmp_path):
    model = tiny.write_checkpoint(tmp_path / "model", labels=["LABEL_0", "LABEL_1"])
    edit_config(model, label2id={"spam": 1, "ham": 0})
    assert pct_tf.import_model(model, out=tmp_path / "run").labels == ("ham", "spam")


def test_a_source_that_has_changed_is_not_taken_for_the_earlier_import(tmp_path):
    model = tiny.write_checkpoint(tmp_path / "model", labels=tiny.NLI_LABELS)
    pct_tf.import_model(model, out=tmp_path / "run")
    tiny.write_checkpoint(model, labels=tiny.NLI_LABELS, seed=1)
    with pytest.raises(pct_tf.InputError, match="has changed since it was imported"):
        pct_tf.import_model(model, out=tmp_path / "run")


def test_a_model_of_thousands_of_positions_is_imported_at_512(tmp_path):
    model = tiny.write_checkpoint(tmp_path / "model", kind="deberta-v2", labels=tiny.NLI_LABELS)
    edit_config(model, max_position_embeddings=8192)
    assert pct_tf.import_model(model, out=tmp_path / "run")._trained.settings.max_length == 512


def test_an_adapter_a_run_and_a_read_outs_model_are_each_refused_as_what_they_are(tiny_nli, tmp_path, write):
    run = pct_tf.train(train=tiny.labelled(tiny.make_pairs(21)), model=tiny_nli, out=tmp_path / "run")
    adapter = write("{}", "adapter/adapter_config.json").parent
    for source, cause in ((adapter, "PEFT adapter"), (run.path, "already a run"), (run.path / "model", "method nli")):
        with pytest.raises(pct_tf.InputError, match=cause):
            pct_tf.import_model(source, out=tmp_path / "out")
    assert pct_tf.prompt("xnli", "en", "a", "b", model=run.path) == pct_tf.prompt(
        "xnli", "en", "a", "b", model=tiny_nli
    )


def test_an_export_names_no_folder_and_no_test_file(tiny_nli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(tiny_nli, "secret/model")
    tiny.labelled(tiny.make_pairs(6)).to_csv("secret.csv")
    pct_tf.import_model("secret/model", out=tmp_path / "run").evaluate("secret.csv")
    shutil.rmtree("secret")
    for kind in ("huggingface", "savedmodel"):
        pct_tf.load("run").export(f"out/{kind}", to=kind)
    assert "accuracy" in (tmp_path / "out/huggingface/README.md").read_text()
    assert not [path for path in tmp_path.glob("out/**/*") if path.is_file() and b"secret" in path.read_bytes()]
