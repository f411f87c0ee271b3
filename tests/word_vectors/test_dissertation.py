"""The dissertation's tables, from results that are spread over many runs."""

import pytest

from experiments.dissertation.tables import format_dissertation
from experiments.reproduction.claims import read_claims
from experiments.reproduction.evidence import Evidence
from experiments.reproduction.verdicts import judge

RETRIEVAL = {"csls": {"P@10": 0.3}, "nearest_neighbour": {"P@10": 0.2}, "coverage": 0.5}
ALIGNMENTS = {
    "languages": ["fr", "el"],
    "alignments": {name: {code: {"retrieval": RETRIEVAL} for code in ("fr", "el")} for name in ("procrustes", "rcsls")},
    "floors": {"cross": {"bag of words": {"fr": 0.55, "el": 0.54}}},
}


def result(scenario, parent=None, **accuracies):
    languages = {
        code: {"accuracy": share, "per_label": {"entailment": share + 0.1, "neutral": share, "contradiction": None}}
        for code, share in accuracies.items()
    }
    test = {"source": "xnli", "split": "test", "scenario": scenario}
    run = {"method": "bilstm", "continued_from": parent, "preset": "dalli-bilstm", "seed": 1, "changed": {}}
    return {"run": run, "test": test, "languages": languages, "labels": ["entailment", "neutral", "contradiction"]}


def test_each_cell_is_the_mean_of_its_own_runs_and_stands_over_the_published_one():
    results = [
        result("transfer", en=0.5, fr=0.4, el=0.35),
        result("transfer", "first", fr=0.44),
        result("transfer", "second", fr=0.46),
        result("transfer", "first", el=0.41),
        result("cross", "first", el=0.37),
    ]
    text = "\n".join(" ".join(line.split()) for line in format_dissertation(ALIGNMENTS, results).splitlines())
    for lines in (
        "rcsls 20.0 20.0\nDalli 84.2 64.2\ncoverage 50.0 50.0",
        "English training only 50.0 40.0 35.0\nBiLSTM, transfer, fine-tuned - 45.0 41.0\nDalli 64.3 58.9 59.6",
        "BiLSTM, transfer, entailment, fine-tuned - 55.0 51.0\nDalli 72.2 73.9 62.4",
        "en fr el\nBiLSTM, cross, fine-tuned - - 37.0\nDalli - 55.3 50.6\nbag of words, cross - 55.0 54.0",
    ):
        assert lines in text
    assert "attention" not in text
    assert "Table 4.4" not in text
    assert "for reference only" not in text


def test_partial_english_training_is_noted():
    partial = result("transfer", en=0.5)
    partial["run"]["data"] = {"train_rows": 100, "official_train_rows": 1000}
    assert "for reference only" in format_dissertation(ALIGNMENTS, [partial])


def test_our_network_and_the_variants_have_rows_of_their_own():
    results = [result("transfer", "first", fr=share) for share in (0.4, 0.5, 0.6)]
    results[1]["run"]["settings"], results[2]["run"]["settings"] = {"vectors": "mixed.vec"}, {"matching": True}
    text = " ".join(format_dissertation(ALIGNMENTS, results).split())
    for system, score in (("", 40), ("mixed, ", 50), ("our network, ", 60)):
        assert f"BiLSTM, {system}transfer, fine-tuned - {score}.0" in text


@pytest.mark.parametrize(
    ("cross", "verdict"),
    [((0.45, 0.44, 0.46), "holds"), ((0.55, 0.54, 0.56), "fails"), ((0.4, 0.6, 0.49), "not shown")],
)
def test_a_claim_of_dallis_is_judged_over_the_languages(cross, verdict):
    (claim,) = (each for each in read_claims() if each.says.endswith("in transfer than in cross"))
    results = [
        result("transfer", "first", fr=0.5, es=0.5, de=0.5),
        result("cross", "first", **dict(zip(("fr", "es", "de"), cross, strict=True))),
    ]
    ours = result("cross", "first", fr=0.9, es=0.9, de=0.9)
    ours["run"] |= {"preset": "bilstm", "settings": {"matching": True}}
    found = judge(claim, Evidence([*results, ours], [], {}))
    assert (found.verdict, found.notes) == (verdict, ["Over fr, es, de only."])
    assert found.published == pytest.approx(57.13 - 52.6, abs=0.01)
