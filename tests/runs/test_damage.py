"""Damaged files, a full disk and signals: a message that names the file and the way out, and nothing lost."""

import gc
import os
import shutil
import signal
import subprocess
import sys

import pytest

import pct_tf
from pct_tf.cli.main import main
from pct_tf.storage import creating_folder
from tests import processes, tiny
from tests.processes import files_limited_to


@pytest.fixture
def full_run(run, rows, tmp_path, trained_run, monkeypatch):
    """A run with every kind of file. Its commands check the files as ever, and then borrow the loaded model."""
    rows.to_csv(tmp_path / "pairs.csv", index=False)
    tiny.labelled(tiny.make_pairs(21, language="fr", start=100)).to_csv(tmp_path / "french.csv", index=False)
    run.calibrate(tmp_path / "french.csv")
    run.evaluate(tmp_path / "pairs.csv")
    loaded = trained_run._trained.predictor().classifier
    monkeypatch.setattr("pct_tf.runs.transformer_classifier.TransformerClassifier", lambda *_, **__: loaded)
    monkeypatch.setattr("pct_tf.training.predictor.Predictor", lambda *_: trained_run._trained.predictor())
    monkeypatch.chdir(tmp_path)
    return run


@pytest.mark.parametrize("share", [0, 0.5])
def test_each_file_of_a_run_is_damaged_in_turn(full_run, tmp_path, capsys, share):
    commands = [
        "evaluate copy --test pairs.csv",
        "evaluate copy --test pairs.csv --no-calibration",
        "predict copy pairs.csv",
        "report copy",
        "export copy --to huggingface --out copy/exported",
        "calibrate copy french.csv --replace",
    ]
    assert main(["predict", "run", "pairs.csv"]) == 0
    answers = capsys.readouterr().out
    files = [path.relative_to(full_run.path) for path in full_run.path.rglob("*") if path.is_file()]
    assert len(files) >= 12
    for file in files:
        copy = shutil.copytree(full_run.path, tmp_path / "copy")
        os.truncate(copy / file, int(share * (copy / file).stat().st_size))
        statuses, named = [], False
        for command in commands:
            statuses.append(main(command.split()))
            shown = capsys.readouterr()
            named = named or file.name in shown.err
            assert statuses[-1] == 0 or file.name in shown.err, (file, command, shown.err)
            if command.startswith("predict") and statuses[-1] == 0:
                assert shown.out == answers or file.name in shown.err, file
        needed = file.parent.name == "model" or file.name == "task.toml"
        blocked = {"calibration.json": [2, 0, 2, 0, 2, 0]}.get(file.name, [0] * 6)
        assert needed or statuses == blocked, file
        assert named or file.name.startswith(".") or file.suffix == ".parquet" or file.match("evaluations/*.csv"), file
        shutil.rmtree(copy)


def test_the_training_command_mends_what_it_can_make_again(run, rows, train_again, caplog):
    task = (run.path / "task.toml").read_text()
    for name in ("task.toml", "training_pairs.npy", "run.json"):
        (run.path / name).write_bytes(b"")
    assert train_again(run.path).evaluate(rows)["test"]["also_in_training"] == 24
    assert (run.path / "task.toml").read_text() == task
    assert "already trained" in caplog.text


def test_a_run_without_its_weights_says_so_and_is_trained_again(run, rows, train_again, trained_run, caplog):
    run.evaluate(rows)
    (run.path / "model" / "model.safetensors").write_bytes(b"")
    with pytest.raises(pct_tf.InputError, match=r"model.safetensors is missing, empty.*training command again"):
        run.predict(rows)
    train_again(run.path).evaluate(rows)
    assert tiny.largest_difference(run.path, trained_run.path) == 0
    assert "so it is trained again" in caplog.text and "scored before" in caplog.text


def test_whole_weights_count_as_trained_whatever_else_arrived(run, train_again, caplog):
    shutil.copy(run.path / ".first-run.json", run.path / "run.json")
    (run.path / "checkpoints" / "step-000000040").mkdir(parents=True)
    train_again(run.path)
    assert "already trained" in caplog.text and not (run.path / "checkpoints").exists()


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize(
    ("command", "target", "size"),
    [
        ("export run --to savedmodel --out out", "out/1", 20_000),
        ("export run --to huggingface --out out", "out", 20_000),
        ("export run --to huggingface --out out", "out", 280_000),
        ("predict run pairs.csv --out out.xlsx", "out.xlsx", 1000),
        ("predict run pairs.csv --out out.csv", "out.csv", 1000),
        ("calibrate run french.csv --replace", "calibration.parquet", 100),
        ("report run --out out", "report.html", 1000),
    ],
)
def test_a_full_disk_names_the_file_and_leaves_nothing_half_written(full_run, tmp_path, capsys, command, target, size):
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    with files_limited_to(size):
        status = main(command.split())
        gc.collect()  # what a library left open would print a traceback now
    assert status == 2
    assert f"{target}: File too large. Free some space" in capsys.readouterr().err
    if command.startswith("predict"):
        # Its answers were kept, for the next try.
        assert not (tmp_path / target).exists()
        assert main(command.split()) == 0 and "resuming from the answers" in capsys.readouterr().err
        (tmp_path / target).unlink()
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == before


WRITER = """
import pathlib, sys
from pct_tf.storage import creating_folder
with creating_folder(pathlib.Path(sys.argv[1])) as partial:
    (partial / "weights").write_bytes(b"half")
    print(flush=True)
    input()
"""


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_export_leaves_no_hidden_copy_and_a_live_one_is_left_alone(tmp_path, number):
    command, pipe = [sys.executable, "-c", WRITER, tmp_path / "1"], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, cwd=processes.CHECKOUT) as writer:
        writer.stdout.readline()
        with creating_folder(tmp_path / "2"):
            pass
        assert len(list(tmp_path.glob(".partial*/weights"))) == 1
        writer.send_signal(number)
        assert writer.wait() == -number
    assert bool(list(tmp_path.glob(".partial*"))) == (number == signal.SIGKILL)
    with creating_folder(tmp_path / "3"):
        pass
    assert sorted(path.name for path in tmp_path.iterdir()) == ["2", "3"]
