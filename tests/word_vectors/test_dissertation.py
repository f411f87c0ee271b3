"""The dissertation's tables, from results that are spread over many runs."""

from experiments.dissertation.tables import format_dissertation

RETRIEVAL = {"csls": {"P@10": 0.3}, "nearest_neighbour": {"P@10": 0.2}, "coverage": 0.5}
ALIGNMENTS = {name: {code: {"retrieval": RETRIEVAL} for code in ("fr", "el")} for name in ("procrustes", "rcsls")}


def result(scenario, parent=None, **accuracies):
    languages = {
        code: {"accuracy": share, "per_label": {"entailment": share + 0.1, "neutral": share, "contradiction": None}}
        for code, share in accuracies.items()
    }
    test = {"source": "xnli", "split": "test", "scenario": scenario}
    run = {"method": "bilstm", "continued_from": parent}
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
        "rcsls, CSLS 30.0 30.0\nrcsls, nearest neighbour 20.0 20.0\nDalli 84.2 64.2\ncoverage 50.0 50.0",
        "English training only 50.0 40.0 35.0\nBiLSTM, transfer, fine-tuned - 45.0 41.0\nDalli 64.3 58.9 59.6",
        "BiLSTM, transfer, entailment, fine-tuned - 55.0 51.0\nDalli 72.2 73.9 62.4",
        "en fr el\nBiLSTM, cross, fine-tuned - - 37.0\nDalli - 55.3 50.6",
    ):
        assert lines in text
    assert "attention" not in text
    assert "Table 4.4" not in text
    assert "for reference only" not in text


def test_partial_english_training_is_noted():
    partial = result("transfer", en=0.5)
    partial["run"]["data"] = {"train_rows": 100, "official_train_rows": 1000}
    assert "for reference only" in format_dissertation(ALIGNMENTS, [partial])
