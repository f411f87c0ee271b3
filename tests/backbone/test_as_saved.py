"""Checkpoints as PyTorch's transformers 5 saves them: we give its ids and its logits."""

import numpy as np
import pytest

import pct_tf
from pct_tf.backbone.pretrained import Pretrained
from pct_tf.pct.pipeline import question_builder
from pct_tf.pct.questions import make_setup
from pct_tf.runs.evaluation import Request
from pct_tf.tasks.settings import NLI_MODEL, Settings
from pct_tf.training.classifier import label_logits
from tests import processes, tiny

KINDS = ("xlm-roberta", "deberta-v2")
TEXTS = [
    ("The man sings and waits. " * 6, "The man never sings."),
    ("The <SKU> sings dogcook.", "<SKU>man waits<SKU> <SKU>"),
    ("Ｔhe  dog\u00a0runs 😀 qz", "adogcooks, the cook"),
]
_SAVE_AND_ANSWER = """
import json, sys
import torch
from transformers import AutoModel, AutoModelForSequenceClassification, AutoTokenizer

results = []
for source, out, added, pairs in json.load(sys.stdin):
    tokenizer = AutoTokenizer.from_pretrained(source)
    model = AutoModelForSequenceClassification.from_pretrained(source, dtype=torch.float32)
    if out:
        tokenizer.add_tokens(added[0])
        tokenizer.add_tokens(added[1], special_tokens=True)
        model.resize_token_embeddings(len(tokenizer))
        for name, each in (("classifier", model), ("bare", AutoModel.from_config(model.config))):
            each.save_pretrained(f"{out}/{name}")
            tokenizer.save_pretrained(f"{out}/{name}")
    ids = [tokenizer(*pair).input_ids for pair in pairs]
    with torch.no_grad():
        logits = [model(torch.tensor([each])).logits[0].tolist() for each in ids]
    results.append({"ids": ids, "logits": [dict(zip(model.config.id2label.values(), each)) for each in logits]})
print(json.dumps(results))
"""


def in_pytorch(python, jobs):
    return processes.answer([python, "-c", _SAVE_AND_ANSWER], jobs)


def largest_gap(run, pairs, theirs):
    expected = [[each[label] for label in run.labels] for each in theirs["logits"]]
    return np.abs(run._trained.compute(label_logits, pairs).values - expected).max()


@pytest.fixture(scope="module")
def saved(peer_python, tmp_path_factory):
    """For each kind: the folder of what transformers saved after it added tokens, and its answers."""
    folders, jobs = {kind: tmp_path_factory.mktemp(kind) for kind in KINDS}, []
    for kind, folder in folders.items():
        model = tiny.write_checkpoint(folder / "first", kind=kind, labels=tiny.NLI_LABELS)
        source = pct_tf.import_model(model, out=folder / "run").export(folder / "export", to="huggingface")
        jobs.append((str(source), str(folder), tiny.ADDED_TOKENS, TEXTS))
    return dict(zip(KINDS, zip(folders.values(), in_pytorch(peer_python, jobs), strict=True), strict=True))


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_a_classifier_with_only_tokenizer_json_and_added_tokens(saved, xnli, tmp_path, kind):
    folder, theirs = saved[kind]
    assert not list(folder.glob("classifier/*.model"))
    pairs = tiny.make_pairs(len(TEXTS)).assign(premise=[a for a, _ in TEXTS], hypothesis=[b for _, b in TEXTS])
    builder = question_builder(make_setup(xnli, Settings(method="ft"), folder / "classifier"))
    questions = builder.build_all(pairs["premise"], pairs["hypothesis"], np.zeros(len(pairs)))
    assert [questions[row].tolist() for row in range(len(pairs))] == theirs["ids"]
    assert largest_gap(pct_tf.import_model(folder / "classifier", out=tmp_path), pairs, theirs) < 1e-4


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_a_bare_encoder_serves_ft_and_no_cloze_method(saved, tmp_path, kind):
    options = {"train": tiny.labelled(tiny.make_pairs(6)), "model": saved[kind][0] / "bare", "epochs": 1}
    with pytest.raises(pct_tf.InputError, match=r"lacks its masked-LM head.*method='ft'"):
        pct_tf.train("xnli", out=tmp_path, **options)
    run = pct_tf.train(out=tmp_path, method="ft", keep="last", **options)
    assert Pretrained.locate(run.path / "model").tokenizer.added.keys() >= set(tiny.ADDED_TOKENS)


@pytest.mark.real
def test_imported_mdeberta_gives_transformers_logits_in_15_languages(peer_python, real_data, xnli, tmp_path):
    pairs = Request(None, real_data, "test", sample=6).load(xnli)[0]
    assert pairs["language"].nunique() == 15
    [theirs] = in_pytorch(peer_python, [(NLI_MODEL, "", [], pairs[["premise", "hypothesis"]].to_numpy().tolist())])
    gap = largest_gap(pct_tf.import_model(NLI_MODEL, out=tmp_path), pairs, theirs)
    print(f"the largest difference in a logit, on {len(pairs)} pairs: {gap:.2g}")
    assert gap < 1e-3
