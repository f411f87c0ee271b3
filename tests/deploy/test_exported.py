"""`pct predict` and `pct evaluate` on an export."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

from pct_tf.cli.main import main
from pct_tf.deploy.loaded import load_version
from pct_tf.report.formats import format_report
from pct_tf.report.sections import build_report
from tests import tiny
from tests.deploy import cases


@pytest.fixture(params=["version", "litert"])
def export(request):
    return request.getfixturevalue(request.param)


def test_predict_gives_what_the_server_would(export, tmp_path):
    pairs = pd.concat([cases.ORDINARY, cases.EDGES[:4]], ignore_index=True)
    pairs.to_csv(tmp_path / "pairs.csv", index=False)
    assert main(["predict", str(export.parent), str(tmp_path / "pairs.csv"), "--out", str(tmp_path / "out.jsonl")]) == 0
    table, served = pd.read_json(tmp_path / "out.jsonl", lines=True), load_version(export).predict(cases.columns(pairs))
    np.testing.assert_allclose(table.filter(like="probability_").fillna(0), served["probabilities"], atol=5e-3)
    assert table["label"].fillna("").tolist() == served["label"]
    assert table["problem"].notna().tolist() == [False] * (len(pairs) - 1) + [True]
    assert table["cut"].tolist()[-4:] == [True, True, False, False]


def test_evaluate_scores_the_exports_answers_and_a_report_keeps_it_apart(export, run, tmp_path, capsys):
    pairs = tiny.labelled(pd.concat([tiny.make_pairs(30, language=code, start=50) for code in ("en", "de")]))
    pairs.to_csv(tmp_path / "test.csv", index=False)
    files = sorted(export.rglob("*"))
    assert main(["evaluate", str(export), "--test", str(tmp_path / "test.csv"), "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    labels = load_version(export).predict(cases.columns(pairs))["label"]
    assert result["average"] == pytest.approx((pairs["label"] == labels).mean(), abs=1e-6)
    assert sorted(export.rglob("*")) == files
    report = format_report(build_report([run.evaluate(tmp_path / "test.csv"), result]))
    assert f"PCT, {result['run']['export']}, calibrated" in report and "PCT, calibrated" in report


def test_an_export_with_no_task_file_still_scores_its_benchmark(version, tiny_data, tmp_path, capsys):
    extra = shutil.copytree(version, tmp_path / "1") / "assets.extra"
    (extra / "task.toml").unlink()
    kept = ("task", "method", "labels", "source_language", "max_length", "offsets", "versions")
    manifest = json.loads((extra / "pct.json").read_bytes())
    (extra / "pct.json").write_text(json.dumps({"format_version": 1, **{key: manifest[key] for key in kept}}))
    tables = []
    for folder in (version, tmp_path):
        assert main(["evaluate", str(folder), "--data-dir", str(tiny_data), "--languages", "en,de"]) == 0
        tables.append(capsys.readouterr().out)
    assert tables[0] == tables[1] and "de" in tables[0]


@pytest.mark.parametrize("flag", ["--no-calibration", "--templates=own", "--answers=vocabulary", "--strategy=gpu"])
def test_a_flag_that_an_export_cannot_follow_is_refused(version, flag, capsys):
    assert main(["evaluate", str(version), "--test", "pairs.csv", flag]) == 2
    assert f"Drop {flag.partition('=')[0]}" in capsys.readouterr().err
