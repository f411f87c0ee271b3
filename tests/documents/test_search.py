"""Long premises, in a run and in each export."""

import json
import re

import numpy as np
import pandas as pd
import pytest

import pct_tf
from pct_tf.cli.main import main
from pct_tf.deploy.exported import Exported
from pct_tf.deploy.loaded import load_version
from pct_tf.deploy.signature_names import INPUTS
from pct_tf.documents import clause_kinds
from pct_tf.documents.search import LONGEST_PREMISE, gather
from pct_tf.runs.evaluation import Request
from tests import tiny
from tests.deploy import cases

FILLING = [f"The {subject} waits and waits at {number}." for number, subject in enumerate(["man", "dog", "cook"] * 20)]
FACT, CLAIM = "The pilot never swims at night.", "The pilot never swims."
DOCUMENT = " ".join([*FILLING[:50], FACT, *FILLING[50:]])


def random_pairs(count):
    """Documents with structure that several answers share. Some texts are in letters that the model lacks."""
    random, sentences = np.random.default_rng(0), [*tiny.make_pairs(60)["premise"], "😀 Frage: Antwort？", "\x07" * 20]
    joints = [" ", " ", "\n", "\x1e", "\nThe cook\n", "\nThe man sings:\n- ", "\n- "]
    documents = [
        "".join(text + random.choice(joints[:kinds]) for text in random.choice(sentences, size))
        for size, kinds in ((2, 2), (2, 4), (9, 7), (30, 7), (90, 3))
    ]
    claims = [*tiny.make_pairs(9)["premise"], "Вопрос ответ вопрос ответ, да или нет.", "\x07", "Yes.", "No.", "[2]"]
    claims += ["Hello, the dog runs (source: a).", "\nThe dog:\n- runs\n- **waits**\n"]
    rows = [
        (random.choice(documents), " ".join(random.choice(claims, random.integers(1, 4))), "") for _ in range(count)
    ]
    pairs = pd.DataFrame([*rows, ("\x07" * 3000, CLAIM, ""), ("", CLAIM, ""), (FACT, CLAIM, "")], columns=INPUTS)
    return pairs.assign(question=[["", "Hi. The dog runs?"][row % 2 and row < count] for row in range(len(pairs))])


def assert_same_sentences(found, expected, tolerance=1e-4):
    for theirs, ours in zip(found, expected, strict=True):
        assert [(each["span"], each["passages"]) for each in theirs] == [
            (each["span"], each["passages"]) for each in ours
        ]
        for first, second in zip(theirs, ours, strict=True):
            chances = list((second["probabilities"] or {}).values())
            np.testing.assert_allclose(first["probabilities"] or [], chances, atol=tolerance)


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
    text = " ".join([FACT, *FILLING, "The pilot surely swims."])
    spans = imported.predict([(text, CLAIM)])["passages"][0]
    assert spans[0][0] == 0 and spans[-1][1] == len(text)


def test_a_sentence_that_adds_little_is_left_unless_all_fit():
    matches = np.zeros((20, 30))
    matches[:12, 3], matches[12:, 20], matches[:2, 9], matches[:12, 27] = 1000, 1000, 1000, 900
    lengths = np.full(30, 10)
    assert np.flatnonzero(gather(matches, lengths, 200)).tolist() == [3, 20, 27]
    assert gather(matches, lengths, 300).all()


@pytest.mark.parametrize("premise", [DOCUMENT, FACT])
def test_an_answer_gets_the_verdict_of_its_weakest_sentence_however_short_the_premise(imported, premise):
    sentences = ["The pilot never swims.", "The nurse surely sings.", "The cook waits."]
    answers = imported.predict([(premise, text) for text in (" ".join(sentences), *sentences)])
    whole, *each = answers.filter(like="probability").to_numpy()
    listed = answers["sentences"][0]
    assert [" ".join(sentences)[slice(*one["span"])] for one in listed] == sentences
    np.testing.assert_allclose([list(one["probabilities"].values()) for one in listed], each, atol=1e-6)
    assert [one["label"] for one in listed] == answers["label"][1:].tolist()
    assert [one["passages"] for one in listed] == [own or [[0, len(FACT)]] for own in answers["passages"][1:]]
    strengths = [own[0] + (own.argmax() == 0) - (own.argmax() == 2) for own in each]
    np.testing.assert_allclose(whole, each[np.argmin(strengths)], atol=1e-6)
    assert np.ptp(each, axis=0).max() > 1e-4


@pytest.mark.slow
def test_a_benchmark_is_read_at_once_by_the_run_and_its_export(imported, tmp_path):
    pairs = tiny.make_pairs(9)
    pairs["hypothesis"] += " The cook never waits."
    (tmp_path / "xnli/en").mkdir(parents=True)
    pairs[["premise", "hypothesis", "label"]].to_parquet(tmp_path / "xnli/en/test-00000-of-00001.parquet")
    uncut = pct_tf.import_model(imported.path / "model", out=tmp_path / "plain", max_length=64, search=False)
    exported = Exported(imported.export(tmp_path / "export"))
    ours, expected = (run.evaluate(data_dir=tmp_path, languages=["en"])["coverage"] for run in (imported, uncut))
    theirs = exported.evaluate(Request(data_dir=tmp_path, languages=["en"]))["coverage"]
    least = [[row["least_probability"] for row in each] for each in (ours, theirs, expected)]
    np.testing.assert_allclose(least[:2], [least[2]] * 2, atol=1e-5)
    assert imported.evaluate(tiny.labelled(pairs))["coverage"] != ours


def test_claims_share_the_work_on_their_document(imported, monkeypatch):
    predictor, sizes = imported._trained.predictor(), []
    weights = predictor.clause_weights()
    monkeypatch.setattr(predictor, "clause_weights", lambda: weights)
    states = predictor._states
    monkeypatch.setattr(predictor, "_states", lambda texts: sizes.append(len(texts)) or states(texts))
    imported.predict(
        [(text, f"Вопрос ответ {'да ' * n}") for n in range(4) for text in (DOCUMENT + " x", DOCUMENT + " y")]
    )
    assert sum(size > 1 for size in sizes) == 2 and sizes.count(1) == 16


@pytest.fixture
def any_small_talk(monkeypatch):
    """A tiny model cannot tell small talk, so its poor classifier is kept, and calls clauses of every kind."""
    monkeypatch.setattr(clause_kinds, "_LEAST_FOUND", 0)
    monkeypatch.setattr(clause_kinds, "_MOST_MISSED", 0.5)


@pytest.mark.parametrize(
    "kind",
    [
        "imported",
        pytest.param("read-out", marks=pytest.mark.slow),
        pytest.param("other labels", marks=pytest.mark.slow),
    ],
)
def test_the_saved_model_reads_the_same_passages(imported, kind, any_small_talk, tmp_path):
    run, pairs = imported, random_pairs(40)
    if kind != "imported":
        labels = ["supported", "unsupported"] if kind == "read-out" else ["same", "other"]
        labelled = pairs[:40].assign(label=labels * 20, premise=pairs["premise"] + pairs.index.astype(str))
        run = pct_tf.train(train=labelled, model=imported.path, max_length=64, out=tmp_path / "run")
    expected, model = run.predict(pairs), load_version(run.export(tmp_path / "export"))
    found = model.predict(pairs.to_dict("list"))
    assert_same_sentences(found["sentences"], expected["sentences"])
    judged = np.mean([bool(each["label"]) for own in found["sentences"] for each in own])
    assert 0.1 < judged < (0.8 if kind != "other labels" else 1)
    assert found["passages"] == expected["passages"].tolist() and sum(map(bool, found["passages"])) > 8
    assert found["cut"] == expected["cut"].tolist()
    np.testing.assert_allclose(found["probabilities"], expected.filter(like="probability").fillna(0), atol=1e-4)
    assert model.predict(cases.columns(pairs[:0]))["passages"] == []
    too_long = pairs[:1].assign(premise="a" * (LONGEST_PREMISE + 1))
    assert "a premise may have 500,000 characters" in run.predict(too_long)["problem"][0]
    with pytest.raises(pct_tf.InputError, match="a premise may have 500,000 characters"):
        model.predict(cases.columns(too_long))


@pytest.mark.slow
def test_litert_and_pytorch_read_the_same_passages(imported, any_small_talk, peer_python, tmp_path):
    pairs = random_pairs(30)
    expected = imported.predict(pairs)
    [answers] = cases.in_pytorch(peer_python, [imported.export(tmp_path / "hub", to="huggingface")], pairs)
    assert [each["passages"] for each in answers] == expected["passages"].tolist()
    assert_same_sentences([each["sentences"] for each in answers], expected["sentences"])
    found = load_version(imported.export(tmp_path / "litert", to="litert")).predict(pairs.to_dict("list"))
    # Rounded weights turn some close calls.
    assert np.mean([ours == theirs for ours, theirs in zip(found["passages"], expected["passages"], strict=True)]) > 0.7


def test_the_papers_presets_cut_and_say_so(trained_run, tmp_path):
    pairs = pd.DataFrame([(DOCUMENT, CLAIM, ""), (FACT, CLAIM, "")], columns=INPUTS)
    served = load_version(trained_run.export(tmp_path)).predict(cases.columns(pairs))
    for answers in (trained_run.predict(pairs), served):
        assert (list(answers["cut"]), list(answers["passages"])) == ([True, False], [[], []])


def test_fine_tuning_learns_from_the_passages(tiny_nli, tmp_path):
    facts = [f"The pilot {cue} swims at {number}." for number, cue in enumerate(["surely", "never"] * 30)]
    pairs = [(" ".join([*FILLING[:20], fact]), "The pilot swims.", fact.split()[2]) for fact in facts]
    options = {"model": tiny_nli, "max_length": 32, "epochs": 12, "learning_rate": 0.01, "keep": "last"}
    scores = {
        search: np.mean(run.predict(pairs)["label"] == [label for *_, label in pairs])
        for search in (True, False)
        for run in [pct_tf.train(train=pairs, out=tmp_path / str(search), search=search, **options)]
    }
    assert scores[True] > 0.9 and scores[False] == 0.5


def test_the_page_marks_the_passages_and_keeps_text_as_text(imported, write, tmp_path):
    rows = [{"contexts": [*FILLING, f"{FACT} <script>"], "claim": f"<b>{CLAIM}"}, {"contexts": [], "claim": CLAIM}]
    file, page = write("\n".join(map(json.dumps, rows)), "claims.jsonl"), tmp_path / "page.html"
    assert main(["predict", str(imported.path), str(file), "--out", str(page)]) == 0
    text = page.read_text("utf-8")
    assert "<script>" not in text and "<b>" not in text and "&lt;b&gt;" in text and "the premise is empty" in text
    assert FACT in "".join(re.findall("<mark>(.*?)</mark>", text, re.DOTALL))
