import json

import numpy as np
import pytest

from pct_tf.errors import InputError
from pct_tf.report.results import HISTORY_ROWS, make_result, pair_record, read_results, write_result


def test_a_result_is_small_holds_no_text_and_reads_back(tmp_path, result_of, make_table, xnli_languages):
    result = result_of(make_table(xnli_languages, pairs=600), steps=5000)
    write_result(tmp_path / "result.json", result)
    text = (tmp_path / "result.json").read_text()
    assert len(text) < 30_000
    assert "premise" not in text
    assert read_results([tmp_path]) == [result]
    right, clusters = pair_record(result, "sw")
    assert right.mean() == result["languages"]["sw"]["accuracy"]
    assert np.bincount(clusters).tolist() == [3] * 200


def test_hashes_and_records_ignore_row_order_but_not_content(result_of, make_table):
    table = make_table()
    result, shuffled = result_of(table), result_of(table.sample(frac=1, random_state=0))
    assert (shuffled["test"], shuffled["pairs"]["right"]) == (result["test"], result["pairs"]["right"])
    table.loc[0, "hypothesis"] = "another"
    hashes = result_of(table)["test"]["pair_hashes"]
    assert [group for group in hashes if hashes[group] != result["test"]["pair_hashes"][group]] == ["en"]


def test_the_history_is_averaged_and_keeps_dev_scores(make_table, labels):
    history = [{"step": step, "loss": step, "dev_accuracy": None} for step in range(1, 10 * HISTORY_ROWS + 1)]
    history[3].update(dev_accuracy=0.5, dev_loss=float("nan"))
    thinned = make_result(make_table(), labels, run={}, test={}, history=history)["history"]
    assert len(thinned) == HISTORY_ROWS
    assert thinned[:2] == [{"step": 10, "dev_accuracy": 0.5, "loss": 5.5}, {"step": 20, "loss": 15.5}]


def test_runs_files_and_folders_are_read_once_each(tmp_path, result_of, caplog):
    write_result(tmp_path / "runs/a/evaluations/test.json", result_of(seed=1))
    write_result(tmp_path / "copy.json", result_of(seed=1))
    write_result(tmp_path / "other.json", result_of(seed=2))
    (tmp_path / "timings.json").write_text("[1]")
    (tmp_path / "runs/b").mkdir()
    (tmp_path / "runs/b/run.json").write_text("{}")
    assert [result["run"]["seed"] for result in read_results([tmp_path / "runs/a", tmp_path])] == [1, 2]
    assert "timings.json" in caplog.text
    assert "not been scored" in caplog.text
    with pytest.raises(InputError, match="pct evaluate"):
        read_results([tmp_path / "runs/b"])


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda result: json.dumps(result)[:-9], "not valid JSON.*Delete it.*pct evaluate"),
        (lambda result: "", "empty.*Delete it.*pct evaluate"),
        (lambda result: json.dumps({**result, "format_version": 99}), "Upgrade"),
        (lambda result: json.dumps({**result, "pairs": None}), "no 'pairs'"),
        (lambda result: json.dumps({**result, "pairs": {}}), "damaged.*Delete it"),
    ],
)
def test_a_bad_file_is_named_even_inside_a_folder(tmp_path, result_of, spoil, message):
    (tmp_path / "bad.json").write_text(spoil(result_of()))
    with pytest.raises(InputError, match=f"bad.json.*{message}"):
        read_results([tmp_path])


def test_missing_and_empty_paths_are_refused(tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        read_results([tmp_path / "absent"])
    with pytest.raises(InputError, match="holds no result"):
        read_results([tmp_path])
