"""Long premises, in a run and in each export."""

import json
import re

import numpy as np
import pandas as pd
import pytest

import pct_tf
from pct_tf.cli.main import main
from pct_tf.deploy.loaded import load_version
from pct_tf.deploy.signature_names import INPUTS
from pct_tf.documents.search import LONGEST_PREMISE, gather, weakest
from tests import tiny
from tests.deploy import cases

PADDING_PAIR = [
    f"The {subject} waits and waits at {number}." for number, subject in enumerate(["man", "dog", "cook"] * 20)
]
FACT, CLAIM = "The pilot never swims at night.", "The pilot never swims."
DOCUMENT = " ".join([*PADDING_PAIR[:50], FACT, *PADDING_PAIR[50:]])


def random_pairs(count):
    """Documents that several claims share, with claims of one to three sentences, some in letters that they lack."""
    random, sentences = np.random.default_rng(0), [*tiny.make_pairs(60)["premise"], "😀 Frage: Antwort？", "\x07" * 20]
    documents = [random.choice(list(" \n")).join(random.choice(sentences, size)) for size in (2, 9, 30, 90)]
    claims = [*tiny.make_pairs(9)["premise"], "Вопрос ответ вопрос ответ, да или нет.", "\x07"]
    rows = [
        (random.choice(documents), " ".join(random.choice(claims, random.integers(1, 4))), "") for _ in range(count)
    ]
    return pd.DataFrame([*rows, ("\x07" * 3000, CLAIM, ""), ("", CLAIM, ""), (FACT, CLAIM, "")], columns=INPUTS)


@pytest.fixture(scope="module")
def imported(tiny_nli, tmp_path_factory):
    return pct_tf.import_model(tiny_nli, out=tmp_path_factory.mktemp("imported"), max_length=64)


def test_the_sentence_that_bears_on_the_claim_is_read_wherever_it_is(imported):
    long, short = imported.predict([(DOCUMENT, CLAIM), (FACT, CLAIM)]).to_dict("records")
    read = " ".join(DOCUMENT[start:end] for start, end in long["passages"])
    assert FACT in read and len(read) < len(DOCUMENT) / 5
    assert (long["cut"], short["cut"], short["passages"]) == (False, False, [])
    alone = imported.predict([(read, CLAIM)])
    assert alone["probability_entailment"][0] == pytest.approx(long["probability_entailment"], abs=1e-6)


def test_a_second_mention_far_from_the_first_is_read_too(imported):
    text = " ".join([FACT, *PADDING_PAIR, "The pilot surely swims."])
    spans = imported.predict([(text, CLAIM)])["passages"][0]
    assert spans[0][0] == 0 and spans[-1][1] == len(text)


def test_a_sentence_that_adds_little_is_left_unless_all_fit():
    matches = np.zeros((20, 30))
    matches[:12, 3], matches[12:, 20], matches[:2, 9], matches[:12, 27] = 1000, 1000, 1000, 900
    lengths = np.full(30, 10)
    assert np.flatnonzero(gather(matches, lengths, 200)).tolist() == [3, 20, 27]
    assert gather(matches, lengths, 300).all()


def test_a_claim_gets_the_answer_of_its_weakest_sentence(imported):
    sentences = [
        "The pilot never swims at all at night.",
        "The nurse surely sings and then waits.",
        PADDING_PAIR[7] * 2,
    ]
    answers = imported.predict([(DOCUMENT, text) for text in (" ".join(sentences), *sentences)])
    whole, *each = answers.filter(like="probability").to_numpy()
    search = {"support": [0, 2]}
    np.testing.assert_allclose(whole, each[weakest(np.log(each), [[0, 1, 2]], search)[0]], atol=1e-6)
    assert np.ptp(each, axis=0).max() > 1e-4
    entailed, unsure, neutral, contradicted = np.log(
        [[0.4, 0.3, 0.3], [0.45, 0.5, 0.05], [0.01, 0.9, 0.09], [0.2, 0.1, 0.7]]
    )
    owned = [[0, 1], [0, 1, 2], [0, 1, 2, 3]]
    assert weakest(np.array([entailed, unsure, neutral, contradicted]), owned, search) == [1, 2, 3]


def test_claims_share_the_work_on_their_document(imported, monkeypatch):
    predictor, sizes = imported._trained.predictor(), []
    states = predictor._states
    monkeypatch.setattr(predictor, "_states", lambda texts: sizes.append(len(texts)) or states(texts))
    imported.predict(
        [(text, f"Вопрос ответ {'да ' * n}") for n in range(4) for text in (DOCUMENT + " x", DOCUMENT + " y")]
    )
    assert sum(size > 1 for size in sizes) == 2 and sizes.count(1) == 8


@pytest.mark.parametrize("kind", ["imported", "read-out"])
def test_the_saved_model_reads_the_same_passages(imported, kind, tmp_path):
    run, pairs = imported, random_pairs(40)
    if kind == "read-out":
        labelled = pairs[:40].assign(label=["yes", "no"] * 20, premise=pairs["premise"] + pairs.index.astype(str))
        run = pct_tf.train(train=labelled, model=imported.path, max_length=64, out=tmp_path / "run")
    expected, model = run.predict(pairs), load_version(run.export(tmp_path / "export"))
    found = model.predict(cases.columns(pairs))
    assert found["passages"] == expected["passages"].tolist() and sum(map(bool, found["passages"])) > 20
    assert found["cut"] == expected["cut"].tolist()
    np.testing.assert_allclose(found["probabilities"], expected.filter(like="probability").fillna(0), atol=1e-4)
    assert model.predict(cases.columns(pairs[:0]))["passages"] == []
    for predict in (run.predict, lambda table: model.predict(cases.columns(table))):
        with pytest.raises(pct_tf.InputError, match="a premise may have 500,000 characters"):
            predict(pairs[:1].assign(premise="a" * (LONGEST_PREMISE + 1)))


@pytest.mark.slow
def test_litert_and_pytorch_read_the_same_passages(imported, peer_python, tmp_path):
    pairs = random_pairs(30)
    expected = imported.predict(pairs)
    [answers] = cases.in_pytorch(peer_python, [imported.export(tmp_path / "hub", to="huggingface")], pairs)
    assert [each["passages"] for each in answers] == expected["passages"].tolist()
    found = load_version(imported.export(tmp_path / "litert", to="litert")).predict(cases.columns(pairs))
    # Rounded weights turn some close calls.
    assert np.mean([ours == theirs for ours, theirs in zip(found["passages"], expected["passages"], strict=True)]) > 0.7


def test_the_papers_presets_cut_and_say_so(trained_run, tmp_path):
    pairs = pd.DataFrame([(DOCUMENT, CLAIM, ""), (FACT, CLAIM, "")], columns=INPUTS)
    served = load_version(trained_run.export(tmp_path)).predict(cases.columns(pairs))
    for answers in (trained_run.predict(pairs), served):
        assert (list(answers["cut"]), list(answers["passages"])) == ([True, False], [[], []])


def test_fine_tuning_learns_from_the_passages(tiny_nli, tmp_path):
    facts = [f"The pilot {cue} swims at {number}." for number, cue in enumerate(["surely", "never"] * 30)]
    pairs = [(" ".join([*PADDING_PAIR[:20], fact]), "The pilot swims.", fact.split()[2]) for fact in facts]
    options = {"model": tiny_nli, "max_length": 32, "epochs": 12, "learning_rate": 0.01, "keep": "last"}
    scores = {
        search: np.mean(run.predict(pairs)["label"] == [label for *_, label in pairs])
        for search in (True, False)
        for run in [pct_tf.train(train=pairs, out=tmp_path / str(search), search=search, **options)]
    }
    assert scores[True] > 0.9 and scores[False] == 0.5


def test_the_page_marks_the_passages_and_keeps_text_as_text(imported, write, tmp_path):
    rows = [{"contexts": [*PADDING_PAIR, f"{FACT} <script>"], "claim": f"<b>{CLAIM}"}, {"contexts": [], "claim": CLAIM}]
    file, page = write("\n".join(map(json.dumps, rows)), "claims.jsonl"), tmp_path / "page.html"
    assert main(["predict", str(imported.path), str(file), "--out", str(page)]) == 0
    text = page.read_text("utf-8")
    assert "<script>" not in text and "<b>" not in text and "&lt;b&gt;" in text and "the premise is empty" in text
    assert FACT in "".join(re.findall("<mark>(.*?)</mark>", text, re.DOTALL))
