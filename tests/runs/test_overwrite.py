"""`--overwrite` keeps the old run whole until the new one is."""

import itertools
import pathlib
import shutil

import pytest

import pct_tf
from pct_tf.runs import replacement
from pct_tf.runs.folder import RunFolder
from tests import tiny


def content(folder):
    files = [path for path in folder.rglob("*") if path.is_file() and path.name != ".lock"]
    return {path.relative_to(folder): path.read_bytes() for path in files}


def test_a_failed_overwrite_changes_nothing(run, rows, train_again):
    run.evaluate(rows)
    before = content(run.path)
    with pytest.raises(pct_tf.InputError, match="Choose another `out`, or replace that run with overwrite=True"):
        train_again(run.path, epochs=1)
    for mistake in ({"model": run.path / "nothing"}, {"continue_from": run.path}, {"learning_rate": 1e30}):
        with pytest.raises(pct_tf.InputError):
            train_again(run.path, overwrite=True, **mistake)
        assert content(run.path) == before


def test_a_run_can_be_trained_from_itself_in_place(run, rows, train_again, trained_run):
    run.evaluate(rows)
    (run.path / "notes.txt").write_text("mine")
    train_again(run.path, model=run.path, epochs=1, learning_rate=1e-4, overwrite=True)
    assert RunFolder(run.path).settings().epochs == 1
    assert 0 < tiny.largest_difference(run.path, trained_run.path) < 1e-2
    assert (run.path / "notes.txt").exists() and not (run.path / "evaluations").exists()


@pytest.mark.parametrize("again", [True, False])
def test_an_interrupted_overwrite_leaves_the_old_run_and_resumes(
    run, train_again, trained_run, monkeypatch, caplog, again
):
    def full_disk(*_):
        raise pct_tf.InputError("no room.")

    with monkeypatch.context() as patch, pytest.raises(pct_tf.InputError, match="no room"):
        patch.setattr(RunFolder, "store_model", full_disk)
        train_again(run.path, epochs=1, overwrite=True)
    train_again(run.path)
    assert "already trained" in caplog.text and tiny.largest_difference(run.path, trained_run.path) == 0
    train_again(run.path, epochs=1, overwrite=again)
    assert "resuming at step 2" in caplog.text and RunFolder(run.path).settings().epochs == 1
    assert not [path for path in run.path.glob(".*") if path.is_dir()]


def test_a_kill_at_any_step_of_the_swap_is_completed_by_the_next_command(run, tiny_nli, tmp_path, monkeypatch):
    pct_tf.import_model(tiny_nli, out=tmp_path / "new")
    shutil.copytree(tmp_path / "new", replacement.staging_folder(RunFolder(run.path)).path)

    def dying(name, calls, last):
        real = getattr(pathlib.Path, name)

        def call(*arguments, **options):
            if next(calls) == last:
                raise KeyboardInterrupt
            return real(*arguments, **options)

        return call

    for last in itertools.count():
        copy, calls = shutil.copytree(run.path, tmp_path / str(last)), itertools.count()
        try:
            with monkeypatch.context() as patch:
                for name in ("rename", "replace", "unlink", "rmdir"):
                    patch.setattr(pathlib.Path, name, dying(name, calls, last))
                pct_tf.load(copy)
            break
        except KeyboardInterrupt:
            pct_tf.load(copy)
            assert content(copy) == content(tmp_path / "new"), last
    assert last > 15


def test_overwrite_spares_another_programs_folder_and_what_a_link_points_to(run, train_again, trained_run, tmp_path):
    (tmp_path / "theirs" / "model").mkdir(parents=True)
    (tmp_path / "theirs" / "run.json").write_text('{"status": "COMPLETED"}')
    with pytest.raises(pct_tf.InputError, match=r"run\.json"):
        train_again(tmp_path / "theirs", overwrite=True)
    assert (tmp_path / "theirs" / "model").exists()
    (tmp_path / "elsewhere").mkdir()
    (run.path / "model").symlink_to((run.path / "model").rename(tmp_path / "elsewhere" / "model"))
    RunFolder(run.path).clear()
    assert tiny.largest_difference(tmp_path / "elsewhere", trained_run.path) == 0
