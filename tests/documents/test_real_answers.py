"""Generated answers, checked by the default NLI model."""

import tomllib
from pathlib import Path

import pytest

import pct_tf
from pct_tf.tasks.settings import NLI_MODEL

pytestmark = pytest.mark.real

# For each file of reported cases, whether each row is supported.
REPORTED = {
    "abbreviation_in_claim": "+-+-",
    "answer_needs_its_question": "+--+",
    "answer_with_pleasantries": "++++-+",
    "chat_wording": "++++-",
    "citation_marks": "+++-++",
    "claim_with_list": "+-+-",
    "list_item_without_heading": "-+-+",
    "short_chinese_sentences": "--",
    "short_premise_hides_a_false_sentence": "-----",
    "two_passages_spliced": "------",
    "wrapped_lines": "----",
}


@pytest.fixture(scope="module")
def checker(tmp_path_factory):
    return pct_tf.import_model(NLI_MODEL, out=tmp_path_factory.mktemp("checker"))


@pytest.mark.parametrize("name", REPORTED)
def test_the_reported_cases(checker, real_data, name):
    if not (path := real_data.parent / "cases" / "answers" / f"{name}.jsonl").exists():
        pytest.skip(f"there is no {path}")
    assert "".join("-+"[label == "entailment"] for label in checker.predict(path)["label"]) == REPORTED[name]


def test_answers_that_nothing_was_tuned_on(checker):
    rows = [
        {"contexts": own["contexts"], "question": question, "answer": answer, "truth": kind == "supported"}
        for own in tomllib.loads(Path(__file__).with_name("answers.toml").read_text("utf-8")).values()
        for kind in ("supported", "unsupported")
        for question, answer in own[kind]
    ]
    labels = checker.predict(rows)["label"]
    wrong = [row for row, label in zip(rows, labels, strict=True) if row["truth"] != (label == "entailment")]
    print(*((row["truth"], row["answer"]) for row in wrong), sep="\n")
    assert len(wrong) <= 4 and sum(not row["truth"] for row in wrong) <= 2


def test_an_answer_that_claims_nothing_is_shown_as_such_and_a_plain_pair_is_read_at_once(checker):
    source, answer = "You can return any item.", "Ich weiß es wirklich nicht."
    as_answer, as_pair = (
        checker.predict([row]).iloc[0] for row in ({"context": source, "answer": answer}, (source, answer))
    )
    assert (as_answer["label"], [each["label"] for each in as_answer["sentences"]]) == ("neutral", [None])
    assert as_pair["sentences"] == []
