"""reproduce.py on the tiny model: its plan, its time limit, and what it keeps."""

import json
import os
import signal
import subprocess
import sys
import time

import pytest

from experiments import reproduce, run_fewshot, run_fullshot
from experiments.reproduction.schedule import choose_runs
from experiments.runner import cost, process
from pct_tf.training import loop
from tests.processes import CHECKOUT


@pytest.fixture
def flags(tiny_model, tiny_data, tmp_path):
    return [*map(str, ["--model", tiny_model, "--data-dir", tiny_data, "--out", tmp_path / "runs", "--sample", 3])]


@pytest.fixture
def call(flags, monkeypatch, capsys):
    monkeypatch.setattr(process, "in_new_process", lambda name, function: function())

    def call_script(*words, script=reproduce, status=0):
        assert script.main([*flags, *words]) == status
        return capsys.readouterr()

    return call_script


def test_the_runs_that_settle_the_most_claims_come_first_and_a_shared_one_counts_once():
    seconds = {"pct": 10, "ft": 5, "dp": 6, "large": 100, "pct2": 10}
    needs, places = (
        [["large"], ["pct", "ft"], ["pct", "dp"], ["pct"], ["done"]],
        dict.fromkeys(seconds, 0) | {"pct2": 1},
    )
    assert choose_runs(needs, seconds, places, 1000) == ["pct", "ft", "dp", "large", "pct2"]
    assert choose_runs(needs, seconds, places, 40) == ["pct", "ft", "dp", "pct2"]
    assert choose_runs(needs, seconds, places, 4) == []


def test_the_plan_has_each_run_once_in_the_folder_that_its_script_uses(call, tmp_path):
    planned = [line.split()[0] for line in call("--dry-run").out.splitlines() if "  new  " in line]
    assert len(planned) == len(set(planned)) == 5 * (45 + 5 + 2 + 4)
    for script, words in ((run_fewshot, ["--published-recipes"]), (run_fullshot, ["--task", "pawsx"])):
        theirs = [line for line in call("--dry-run", *words, script=script).out.splitlines() if line.endswith("(new)")]
        assert theirs and {line.split()[0].rpartition("/")[2] for line in theirs} <= set(planned)
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--hours 0", "above 0"),
        ("--hours nan", "above 0"),
        ("--tables 12", "unknown table"),
        ("--tables 4.4", "trains none"),
        ("--seeds -1", "seed must be"),
        ("--judge nowhere", "is not a folder"),
        ("--judge . --hours 1", "trains nothing"),
        ("--tables 9 --data-dir EMPTY", "cannot download"),
    ],
)
def test_bad_input_is_refused_before_any_training(call, tmp_path, words, cause):
    assert cause in call(*words.replace("EMPTY", str(tmp_path / "empty")).split(), status=2).err
    assert not (tmp_path / "runs").exists()


def test_a_plan_that_cannot_fit_the_disk_is_refused(call, monkeypatch):
    monkeypatch.setattr(cost, "free_bytes", lambda out: 1000)
    assert "are free. Make room" in call("--tables", "9", status=2).err


@pytest.mark.slow
def test_it_draws_the_figure_keeps_only_the_users_weights_and_trains_nothing_twice(call, tmp_path, monkeypatch):
    call("--seeds", "1", "--method", "dp", script=run_fullshot)
    words = ["--tables", "figure3,9", "--seeds", "1", "--json"]
    first = call(*words)
    assert "So these are left out: pct-authors-k32" in first.err  # the tiny data has one few-shot split
    verdicts = {each["claim"][:6]: each for each in json.loads(first.out)}
    assert verdicts["Arabic"]["verdict"] != "not run" and "in place of xlm-roberta-base" in str(verdicts["Arabic"])
    assert (verdicts["K=16: "]["verdict"], verdicts["K=32: "]["verdict"]) == ("not shown", "not run")
    assert [path.parent.name[:7] for path in tmp_path.glob("runs/*/model")] == ["xnli-dp"]
    assert "data:image/png" in (tmp_path / "runs" / "reproduction.html").read_text()

    monkeypatch.setattr(loop.Trainer, "fit", lambda trainer: pytest.fail("the second call trained"))
    assert call("--tables", "figure3,7", "--seeds", "1").out.startswith("Nothing is left to train")
    assert call(*words).out == first.out


@pytest.mark.slow
def test_when_the_time_is_up_it_stops_with_a_page_and_a_killed_call_loses_no_run(flags, tmp_path):
    command = [sys.executable, CHECKOUT / "experiments" / "reproduce.py", *flags, "--tables", "7", "--seeds", "1,2"]
    late = subprocess.run([*command, "--hours", "0.00001"], capture_output=True, text=True)
    assert late.returncode == 0 and "3 were not run" in (tmp_path / "runs" / "reproduction.md").read_text()
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True) as killed:
        assert any("seed2" in line and "run " in line for line in killed.stderr)
        os.killpg(killed.pid, signal.SIGKILL)
    again = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "seed1" not in again.stdout + again.stderr and again.stderr.count("training pct") == 1
    # Each is also scored in the source template, for Table 5, since its weights are then gone.
    assert len(list(tmp_path.glob("runs/*/evaluations/*.json"))) == 4 and not list(tmp_path.glob("runs/*/model"))


def test_a_process_is_stopped_at_its_deadline():
    with pytest.raises(process.OutOfTime), process.stopping_at(time.monotonic()):
        process.in_new_process("a long run", signal.pause)
