import json

import pandas as pd
import pytest

from experiments import run_documents
from tests import tiny


def test_the_score_is_balanced_and_its_interval_is_over_documents():
    truth = pd.Series([True, False, False, False] * 20)
    answered = pd.Series([True, False, False, False] * 10 + [True] * 40)
    by_pair, by_document = (
        run_documents.balanced_accuracy(truth, answered, pd.Series(range(80)) // size) for size in (4, 40)
    )
    assert by_pair["score"] == by_document["score"] == 75
    assert (by_document["low"], by_document["high"]) == (50, 100) and by_pair["low"] > 60


@pytest.mark.slow
def test_the_script_scores_every_system(tiny_nli, tmp_path):
    pairs = tiny.make_pairs(24, labels=2)
    pairs["premise"] += " The cook waits and waits." * 120
    table = pairs.assign(group=pairs["pair_id"], evidence=json.dumps([[[0, 12]]]))
    table["label"] = table["label"].map({0: "supported", 1: "unsupported"})
    (tmp_path / "sets/one").mkdir(parents=True)
    for split in ("train", "test"):
        table.to_parquet(tmp_path / f"sets/one/{split}.parquet")
    assert run_documents.main([str(tmp_path / "sets"), "--model", str(tiny_nli), "--out", str(tmp_path / "out")]) == 0
    scores = pd.read_csv(tmp_path / "out/test.csv").set_index("system")
    assert tuple(scores.index) == run_documents.SYSTEMS and scores["evidence_read"]["imported"] > 90
