"""A prediction job answers every row that it can, and resumes."""

import json

import pandas as pd
import pytest

import pct_tf
from pct_tf.cli.main import main
from pct_tf.runs.trained import Trained
from tests import tiny

GOOD = {"premise": "The dog runs.", "hypothesis": "The dog never runs.", "language": "en"}


def test_bad_rows_of_every_kind_keep_their_places(tiny_nli, write, tmp_path, capsys):
    run = pct_tf.import_model(tiny_nli, out=tmp_path / "run")
    bad = {
        "500,000 characters": json.dumps({**GOOD, "premise": "a " * 300_000}),
        "longer than the limit": json.dumps({**GOOD, "hypothesis": "a" * 1_000_001}),
        "is no language": json.dumps({**GOOD, "language": "Deutsch"}),
        "not valid Unicode": json.dumps({**GOOD, "premise": "\ud800"}),
        "holds a dict": json.dumps({**GOOD, "hypothesis": {"a": 1}}),
        "not valid JSON": '{"premise": "cut',
    }
    path = write("".join(f"{json.dumps(GOOD)}\n{line}\n" for line in bad.values()), "rows.jsonl")
    assert main(["predict", str(run.path), str(path)]) == 0
    out, err = capsys.readouterr()
    rows = list(map(json.loads, out.splitlines()))
    assert all(row["label"] for row in rows[::2]) and "6 rows (lines 2, 4, 6, 8, 10, ...)" in err
    assert [(row["label"], cause in row["problem"]) for cause, row in zip(bad, rows[1::2], strict=True)] == [
        (None, True)
    ] * 6

    ragged = write("premise,hypothesis\nThe dog runs.,It runs.\nOne, two,three\nThe man sings.,He sings.\n")
    assert main(["predict", str(run.path), str(ragged), "--out", str(tmp_path / "out.csv")]) == 0
    table = pd.read_csv(tmp_path / "out.csv")
    assert table["label"].isna().tolist() == [False, True, False] and "three" in table["hypothesis"][1]


@pytest.mark.parametrize("change", [None, "rows", "threshold"])
def test_an_interrupted_job_resumes_and_never_reuses_an_outdated_answer(run, tmp_path, monkeypatch, change):
    rows, computed, compute = tiny.labelled(tiny.make_pairs(600)), [], Trained.compute
    rows.to_csv(path := tmp_path / "rows.csv", index=False)
    command = ["predict", str(run.path), str(path), "--out"]

    def counted(self, output, pairs, *others):
        computed.append(len(pairs))
        if computed == [8, 248, 256]:
            raise KeyboardInterrupt
        return compute(run._trained, output, pairs, *others)

    monkeypatch.setattr(Trained, "compute", counted)
    assert main([*command, str(tmp_path / "out.csv")]) == 130 and not (tmp_path / "out.csv").exists()
    if change == "rows":
        rows.assign(premise=rows["premise"].mask(rows.index == 100, "The cook waits.")).to_csv(path, index=False)
    if change == "threshold":
        run.set_threshold("neutral", at=1e-6)
    assert main([*command, str(tmp_path / "out.csv")]) == 0
    assert sum(computed[3:]) == {None: 344, "rows": 592, "threshold": 600}[change]
    assert main([*command, str(tmp_path / "fresh.csv")]) == 0
    assert (tmp_path / "out.csv").read_bytes() == (tmp_path / "fresh.csv").read_bytes()
    assert not list(tmp_path.glob(".*"))
