"""BERT's tokenizer and checkpoints, against transformers."""

import json
import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from transformers import BertTokenizerFast

import pct_tf
from pct_tf.backbone.pretrained import Pretrained, load_tokenizer
from pct_tf.backbone.weights import load_backbone
from pct_tf.pct.pipeline import build_questions, question_builder
from pct_tf.pct.questions import make_setup
from pct_tf.runs.evaluation import Request
from pct_tf.tasks.settings import Settings
from pct_tf.tasks.task import LabelWord
from tests import processes, tiny

MBERT = "google-bert/bert-base-multilingual-cased"
_LOGITS_AT_THE_MASK = """
import json, sys
import torch
from transformers import AutoModelForMaskedLM, AutoTokenizer

name, pairs, words = json.load(sys.stdin)
tokenizer, model, logits = AutoTokenizer.from_pretrained(name), AutoModelForMaskedLM.from_pretrained(name), []
for pair in pairs:
    inputs = tokenizer(*pair, return_tensors="pt")
    with torch.no_grad():
        logits.append(model(**inputs).logits[inputs.input_ids == tokenizer.mask_token_id][0, words].tolist())
print(json.dumps(logits))
"""


@pytest.fixture
def copy(tiny_bert, tmp_path):
    return shutil.copytree(tiny_bert, tmp_path / "model")


@pytest.mark.parametrize("lowers", [False, True])
@pytest.mark.parametrize("removed", ["vocab.txt", "tokenizer.json"])
def test_either_file_gives_transformers_ids(copy, lowers, removed):
    stock, text = BertTokenizerFast(str(copy / "vocab.txt"), do_lower_case=lowers), "The café, no\u00addog: 答案 Σ☃"
    stock.save_pretrained(copy)
    (copy / removed).unlink()
    tokenizer = load_tokenizer(copy)
    assert tokenizer.encode(text) == stock(text, add_special_tokens=False).input_ids
    assert not {tokenizer.mask, tokenizer.special.end} & set(tokenizer.encode("[MASK] [SEP]"))


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("added_tokens.json", {"<SKU>": 9}, "has added tokens, such as '<SKU>'"),
        ("tokenizer_config.json", {"tokenizer_class": "BertJapaneseTokenizer"}, "has a BertJapaneseTokenizer"),
        ("tokenizer.json", {"normalizer": None, "pre_tokenizer": {"type": "Metaspace"}}, "does not split text as BERT"),
        ("vocab.txt", [], "is damaged"),
    ],
)
def test_a_tokenizer_that_would_give_other_ids_is_refused(copy, file, content, cause):
    (copy / file).write_text(json.dumps(content))
    with pytest.raises(pct_tf.InputError, match=cause):
        load_tokenizer(copy)


def test_built_in_label_words_adapt_to_the_vocabulary_and_a_users_do_not(tiny_bert, xnli):
    tokenizer = load_tokenizer(tiny_bert)
    for prompt, expected in (("default", ["Yes", "may", "no"]), ("wordless", ["Yes", "Maybe", "No"])):
        ids = tokenizer.label_ids(xnli.labels, xnli.prompt(prompt).words)
        assert [tokenizer.decode(own) for own in ids] == expected
    with pytest.raises(pct_tf.InputError, match="'Oui' for the label 'a' must be one piece"):
        tokenizer.label_ids(["a"], [[LabelWord("Yes"), LabelWord("Oui")]])


def test_ft_starts_from_the_pooler_of_a_checkpoint_with_early_names(copy, tmp_path):
    weights = load_file(copy / "model.safetensors")
    weights |= {"bert.pooler.dense.weight": np.tri(16, dtype="f4"), "bert.pooler.dense.bias": np.ones(16, "f4")}
    early = {k.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): v for k, v in weights.items()}
    save_file(early, copy / "model.safetensors")
    options = {"method": "ft", "preset": "paper-fullshot", "epochs": 1, "learning_rate": 1e-9}
    run = pct_tf.train("xnli", train=tiny.labelled(tiny.make_pairs(3)), model=copy, out=tmp_path / "run", **options)
    trained = tiny.run_weights(run.path)
    for name in ("bert.pooler.dense.weight", "bert.embeddings.LayerNorm.weight"):
        np.testing.assert_allclose(trained[name], weights[name], atol=1e-6)


@pytest.mark.real
def test_mberts_ids_equal_transformers_on_xnli_test(real_data, xnli):
    pairs, stock = Request(None, real_data, "test").load(xnli)[0], BertTokenizerFast.from_pretrained(MBERT)
    assert pairs["language"].nunique() == 15
    setup = make_setup(xnli, Settings(method="ft", max_length=512), MBERT)
    ours = build_questions(setup, question_builder(setup), pairs)
    theirs = stock(pairs["premise"].tolist(), pairs["hypothesis"].tolist(), truncation=True).input_ids
    assert [ours[row].tolist() for row in range(len(pairs))] == theirs


@pytest.mark.real
def test_mberts_logits_equal_pytorchs_in_15_languages(peer_python, real_data, xnli):
    pairs, setup = Request(None, real_data, "test", sample=2).load(xnli)[0], make_setup(xnli, Settings(), MBERT)
    model = pct_tf.PCTModel(load_backbone(Pretrained.locate(MBERT)), setup.label_ids)
    dataset = pct_tf.make_dataset(pairs.drop(columns="label"), xnli.name, model=MBERT, training=False, max_length=512)
    filled = [setup.prompt.templates[row.language].fill(row.premise, row.hypothesis) for row in pairs.itertuples()]
    texts = [text[3:-4].replace("<mask>", "[MASK]").split("</s></s>") for text in filled]
    theirs = processes.answer(
        [peer_python, "-c", _LOGITS_AT_THE_MASK], [MBERT, texts, [own[0] for own in setup.label_ids]]
    )
    gap = np.abs(model.predict(dataset, verbose=0) - theirs).max()
    print(f"the largest difference in a logit, on {len(pairs)} pairs: {gap:.2g}")
    assert gap < 1e-3
