"""The Hugging Face export, its model card, and PyTorch's reading of both."""

import hashlib
import json
import re
import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file

import pct_tf
from pct_tf.deploy.model_card import model_card
from pct_tf.tasks.method import METHODS
from tests import loopback, processes, tiny
from tests.deploy import cases
from tests.word_vectors import made_up


@pytest.mark.slow
def test_pytorch_gives_each_methods_answers(peer_python, make_run, other_runs, tmp_path):
    runs = [*map(make_run, ("pct", "ft", "dp", "sp", "mp")), make_run("pct", preset="fewshot"), *other_runs.values()]
    folders = [run.export(tmp_path / str(number), to="huggingface") for number, run in enumerate(runs)]
    for run, answers in zip(runs, cases.in_pytorch(peer_python, folders, cases.ALL), strict=True):
        labels, probabilities = cases.expected(run, cases.ALL)
        found = [each["probabilities"] for each in answers]
        np.testing.assert_allclose(found, probabilities, atol=1e-4, err_msg=run.path.name)
        assert [each["label"] for each in answers] == labels


_PIPELINE = """
import json, sys, transformers
folder, rows = json.load(sys.stdin)
try:
    refusal = repr(transformers.pipeline("text-classification", folder)(rows))
except ValueError as error:
    refusal = str(error)
classify = transformers.pipeline("text-classification", folder, trust_remote_code=True)
print(json.dumps([refusal, classify(rows), classify(rows[0], top_k=None)]))
"""


@pytest.mark.slow
def test_a_pipeline_gives_the_runs_labels_or_refuses(peer_python, tiny_nli, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_MODULES_CACHE", str(tmp_path / "modules"))
    pairs = tiny.make_pairs(24, labels=2).replace({"label": {0: "keep", 1: "drop"}})[["premise", "hypothesis", "label"]]
    run = pct_tf.train(train=pairs, model=tiny_nli, out=tmp_path / "run")
    rows = [{"text": first, "text_pair": second} for first, second, _ in pairs.to_numpy()]
    job = [str(run.export(tmp_path / "out", to="huggingface")), rows]
    refusal, answers, ranked = processes.answer([peer_python, "-c", _PIPELINE], job)
    expected = run.predict(pairs)
    assert "trust_remote_code" in refusal and [each["label"] for each in answers] == expected["label"].tolist()
    assert {f"probability_{each['label']}": each["score"] for each in ranked} == pytest.approx(
        expected.filter(like="probability").iloc[0].to_dict(), abs=1e-4
    )


def test_the_export_has_the_weights_templates_words_offsets_and_scores(run, tmp_path):
    run = pct_tf.load(shutil.copytree(run.path, tmp_path / "run"))
    result = run.evaluate(tiny.labelled(tiny.make_pairs(7, language="fr", start=500)))
    folder = run.export(tmp_path / "out", to="huggingface")
    np.testing.assert_equal(load_file(folder / "model.safetensors"), tiny.run_weights(run.path))
    manifest, card = json.loads((folder / "pct.json").read_bytes()), (folder / "README.md").read_text("utf-8")
    assert (manifest["format_version"], manifest["offsets"]["de"]) == (5, [-1.0, 0.4, 0.6])
    assert "| `de` | `{premise}{sep}Frage: {hypothesis}? Antwort: {mask}` |" in card
    assert "| `neutral` | `may` |" in card
    assert f"| `fr` | 7 | {100 * result['average']:.1f} |" in card
    assert not [path for path in folder.iterdir() if str(tmp_path.parent).encode() in path.read_bytes()]


@pytest.mark.slow
def test_ft_becomes_a_sequence_classifier(make_run, tmp_path):
    folder = make_run("ft").export(tmp_path, to="huggingface")
    config = json.loads((folder / "config.json").read_bytes())
    assert config["architectures"] == ["XLMRobertaForSequenceClassification"]
    assert config["id2label"] == {"0": "entailment", "1": "neutral", "2": "contradiction"}
    assert {name.split(".")[0] for name in load_file(folder / "model.safetensors")} == {"roberta", "classifier"}


def test_a_tasks_words_stay_text_in_the_card():
    words = "a|b ``<b>x</b>\n# heading"
    manifest = {"task": words, "method": "pct", "labels": [words], "source_language": "en", "max_length": 8}
    manifest |= {"templates": {"en": words}, "label_words": [["`"]], "label_ids": [[5]], "offsets": {}}
    manifest["token_match"] = None
    card = model_card(manifest, METHODS["pct"], "/home/someone/model", [])
    assert "| ``` a\\|b ``<b>x</b>\\n# heading ``` | `` ` `` | 5 |" in card
    assert card.count("<b>") == card.count("``` a") == 4
    assert "\n# heading" not in card and "someone" not in card
    assert "\nbase_model: owner/model\n" in model_card(manifest, METHODS["pct"], "owner/model@abc", [])


@pytest.mark.slow
def test_a_word_vector_run_is_refused_with_the_reason(tmp_path):
    options = {"method": "attention", "vectors": made_up.write_aligned(tmp_path / "vectors"), "epochs": 1}
    run = pct_tf.train("xnli", train=tiny.labelled(made_up.pairs(24)), out=tmp_path / "run", **options)
    with pytest.raises(pct_tf.InputError, match="transformers has no class for it"):
        run.export(tmp_path / "out", to="huggingface")


_AT_REVISION = """
import json, sys, transformers
revision, row = json.load(sys.stdin)
print(json.dumps(transformers.pipeline("text-classification", "a/b", revision=revision, trust_remote_code=True)(row)))
"""


@pytest.mark.slow
def test_a_pipeline_takes_all_its_files_from_the_revision_that_is_asked_for(
    peer_python, tiny_nli, tmp_path, monkeypatch
):
    run, commits = pct_tf.import_model(tiny_nli, out=tmp_path / "run"), {"old": "a" * 40, "main": "b" * 40}
    for name, label in (("old", "neutral"), ("main", "contradiction")):
        run.set_threshold(label, at=1e-6)
        run.export(tmp_path / commits[name], to="huggingface")

    class Hub(loopback.Quiet):
        def do_GET(self):
            path = self.path.partition("?")[0]
            kind, revision, name = re.fullmatch(r".*a/b/?(\w*)/?([^/]*)/?(.*)", path).groups()
            commit = commits.get(revision or "main", revision)
            files = {each.name: each.read_bytes() for each in (tmp_path / commit).iterdir()}
            if kind == "tree":
                listed = [{"type": "file", "path": each, "size": len(files[each]), "oid": "0"} for each in files]
                return self.answer(200, body=json.dumps([] if name else listed).encode())
            if kind != "resolve":
                about = {"id": "a/b", "sha": commit, "siblings": [{"rfilename": each} for each in files]}
                return self.answer(200, body=json.dumps(about).encode())
            if name not in files:
                return self.answer(404, {"X-Repo-Commit": commit, "X-Error-Code": "EntryNotFound"})
            tag = hashlib.sha256(files[name]).hexdigest()
            return self.answer(200, {"X-Repo-Commit": commit, "ETag": f'"{tag}"'}, files[name])

        do_HEAD = do_GET

    loopback.refuse_other_hosts(monkeypatch)
    with loopback.listening(Hub) as address:
        for name, value in {"HF_ENDPOINT": address, "HF_HOME": tmp_path / "home", "HF_HUB_OFFLINE": 0}.items():
            monkeypatch.setenv(name, str(value))
        row = {"text": "The dog runs.", "text_pair": "The dog waits."}
        labels = [processes.answer([peer_python, "-c", _AT_REVISION], [each, row])["label"] for each in ("main", "old")]
    assert labels == ["contradiction", "neutral"]
