"""Every experiment script, on the tiny model and a few pairs."""

import contextlib
import dataclasses
import importlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys

import pytest

from experiments.runner import cost, grid, process, runs
from pct_tf.runs import calibrate
from pct_tf.tasks.task_file import load_task, task_to_toml
from pct_tf.training import loop
from tests import processes, tiny

SCRIPTS = {
    "run_fullshot": (["--task", "pawsx", "--method", "pct,ft", "--seeds", "1"], 2, 2),
    "run_fewshot": (["--shots", "16", "--method", "pct,mp", "--seeds", "1", "--drop-weights"], 2, 2),
    "run_own_recipe": (["--seeds", "1"], 1, 2),
    "run_translate_train": (["--method", "pct", "--seeds", "1", "--batch-size", "128"], 1, 1),
    "run_ablations": (["--seeds", "1"], 4, 6),
    "run_template_sampling": (["--seeds", "1"], 3, 3),
    "run_tsne": ([], 2, 2),
}


@pytest.fixture
def flags(tiny_model, tiny_data, tmp_path):
    return [*map(str, ["--model", tiny_model, "--data-dir", tiny_data, "--out", tmp_path / "runs"]), "--epochs", "1"]


@pytest.mark.slow
@pytest.mark.parametrize("name", SCRIPTS)
def test_a_script_runs_and_a_second_call_trains_nothing(name, flags, tmp_path, monkeypatch, capsys):
    own_flags, count, results = SCRIPTS[name]
    # In this process, which spares each run an import of TensorFlow.
    monkeypatch.setattr(process, "in_new_process", lambda name, function: function())
    monkeypatch.setattr(calibrate, "FEWEST_CALIBRATION_PAIRS", 12)
    # the tiny data's dev pairs a language, for a preset that calibrates
    main = importlib.import_module(f"experiments.{name}").main
    words = [*flags, *own_flags, "--sample", "6", "--results", str(tmp_path / "results")]
    assert main(words) == 0
    first = capsys.readouterr().out
    assert len(list(tmp_path.glob("runs/*/run.json"))) == count
    assert len(list(tmp_path.glob("results/*.json"))) == results
    assert len(list(tmp_path.glob("runs/*/model"))) == (0 if "--drop-weights" in words else count)
    assert (tmp_path / "runs" / "figure3.png").exists() == (name == "run_tsne")
    if name == "run_translate_train":
        assert json.loads(next(tmp_path.glob("runs/*/run.json")).read_text())["data"]["train_rows"] == 15 * 24

    monkeypatch.setattr(loop.Trainer, "fit", lambda trainer: pytest.fail("the second call trained"))
    assert main(words) == 0
    assert capsys.readouterr().out == first


@pytest.fixture
def call(flags, monkeypatch, capsys):
    monkeypatch.setattr(process, "in_new_process", lambda name, function: function())

    def call_script(name, *words, status=0):
        assert importlib.import_module(f"experiments.{name}").main([*flags, "--languages", "en,ar", *words]) == status
        return capsys.readouterr()

    return call_script


@pytest.mark.slow
def test_dropped_weights_are_trained_again_only_when_something_needs_them(call, tmp_path):
    call("run_fullshot", "--seeds", "1,2", "--sample", "3", "--drop-weights", "--spare-seeds", "1")
    assert [path.parent.name[-5:] for path in tmp_path.glob("runs/*/model")] == ["seed1"]
    assert "trained again" not in call("run_fullshot", "--seeds", "2", "--sample", "3").err
    assert "(trained, without its weights)" in call("run_fullshot", "--seeds", "2", "--dry-run").out
    larger = call("run_fullshot", "--seeds", "2", "--sample", "6", "--split", "dev")
    assert "so it is trained again" in larger.err and "XNLI dev, sample of 6" in larger.out


def test_a_dry_run_refuses_what_the_real_call_would(call, tiny_data, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("pct_tf.runs.evaluation.write_result", lambda *_: open("/dev/null/no-room"))  # noqa: SIM115
        assert "keeps its weights" in call("run_fullshot", "--seeds", "2", "--sample", "3", "--drop-weights").err
    assert "seed2 (trained)" in call("run_fullshot", "--dry-run").out
    assert "epochs is 1 there and 3 now" in call("run_fullshot", "--dry-run", "--epochs", "3").out
    other = tiny.write_benchmarks(tmp_path / "other", train=12)
    assert "the train pairs differ" in call("run_fullshot", "--dry-run", "--data-dir", str(other)).out
    assert "epochs is 1 there and 3 now" in call("run_fullshot", "--epochs", "3", status=2).err
    assert len(list(tmp_path.glob("runs/*"))) == 1, "the refusal comes before seed 1 is trained"


def test_the_few_shot_recipes_have_folders_of_their_own_which_the_ablations_share(call):
    plan = call("run_fewshot", "--shots", "16", "--method", "pct", "--seeds", "1", "--dry-run").out.splitlines()
    assert "pct-authors-k16" in plan[0] and "preset=authors-fewshot" in plan[1] and len(plan) == 3
    ablations = call("run_ablations", "--shots", "16", "--seeds", "1", "--dry-run").out
    assert plan[0] in ablations and ablations.count("preset=authors-fewshot") == 3


def test_table_3_gives_every_method_one_recipe(call):
    assert call("run_fewshot", "--shots", "16", "--seeds", "1", "--dry-run").out.count("preset=authors-fewshot") == 5
    assert "dp-k16" in call("run_fewshot", "--method", "dp", "--preset", "dp-fewshot", "--dry-run").out
    both = call("run_fewshot", "--shots", "16", "--seeds", "1", "--published-recipes", "--dry-run").out
    assert both.count("(new)") == 9 and both.count("preset=authors-fewshot") == 5 and "preset=sp-fewshot" in both


def test_nothing_is_trained_if_the_test_pairs_are_missing_or_the_disk_is_too_small(
    call, tiny_data, tmp_path, monkeypatch
):
    lacking = shutil.copytree(tiny_data, tmp_path / "lacking", ignore=shutil.ignore_patterns("test-*"))
    assert "cannot download" in call("run_fullshot", "--data-dir", str(lacking), status=2).err
    monkeypatch.setattr(cost, "free_bytes", lambda out: 1000)
    assert "With --drop-weights they need" in call("run_fullshot", status=2).err
    assert not (tmp_path / "runs").exists()


def test_a_new_run_takes_bfloat16_where_the_device_has_it_and_a_begun_one_keeps_its_own(call, tmp_path, monkeypatch):
    for fast, seeds in (("float16", "1"), ("bfloat16", "1,2"), ("float32", "1,2")):
        monkeypatch.setattr(runs, "_fast_precision", lambda strategy, fast=fast: fast)
        call("run_fullshot", "--seeds", seeds, "--sample", "3")
    results = [json.loads(path.read_text()) for path in sorted(tmp_path.glob("runs/*/evaluations/*.json"))]
    assert [result["run"]["settings"]["precision"] for result in results] == ["float32", "bfloat16"]


def test_a_sweep_chooses_on_dev_and_tests_only_its_choice(call, tmp_path, monkeypatch):
    words = ["--sweep", "learning-rate=1e-9,0.02", "--epochs", "40", "--batch-size", "12", "--seeds", "1"]
    words += ["--method", "dp", "--precision", "float32", "--drop-weights", "--name", "dp", "My best"]
    first = call("run_fullshot", *words).out
    assert re.search(r"learning_rate=0.02 +chosen", first) and re.search(r"^My best .* 1 ", first, re.MULTILINE)
    scored = {path.parts[-3].split("rate-")[1] + path.name[4:9] for path in tmp_path.glob("runs/*/evaluations/*.json")}
    assert scored == {"1e-09-seed1-dev-", "0.02-seed1-dev-", "0.02-seed1-test"}
    assert not list(tmp_path.glob("runs/*/model"))
    monkeypatch.setattr(loop.Trainer, "fit", lambda trainer: pytest.fail("the second call trained"))
    assert call("run_fullshot", *words).out == first


def test_the_kl_weight_is_swept_only_where_there_is_a_kl_term(call):
    plan = call(
        "run_fullshot", "--sweep", "consistency-weight=0,2", "--method", "pct,ft", "--seeds", "1", "--dry-run"
    ).out
    assert plan.count("(new)") == 3 and plan.count("consistency_weight=") == 2


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--sweep rate=1,2", "unknown setting to sweep"),
        ("--sweep dropout=0.1", "two or more values"),
        ("--sweep dropout=0.1,x", "two or more values"),
        ("--sweep dropout=0.1,2", "dropout must be"),
        ("--sweep epochs=1,2", "given twice"),
        ("--sweep consistency-weight=1,2 --method ft", "nothing to sweep"),
        ("--sweep dropout=0,0.1 --test a.csv", "both --dev FILE and --test FILE"),
        ("--name ptc Mine", "unknown row to name"),
    ],
)
def test_a_bad_sweep_or_name_is_refused_before_any_training(call, tmp_path, words, cause):
    assert cause in call("run_fullshot", *words.split(), status=2).err
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize("name", SCRIPTS)
def test_a_script_takes_a_task_file_and_its_shards_share_the_runs(name, call, write):
    task = write('extends = "xnli"\nwords.neutral = "Maybe"', "mine.toml")

    def new_runs(*words):
        plan = call(name, "--task", str(task), "--seeds", "1,2,3", "--dry-run", *words).out
        assert plan.count(f"task={task}") == plan.count("(new)") == plan.count("/runs/mine-")
        return [line for line in plan.splitlines() if line.endswith("(new)")]

    whole, first, second = new_runs(), new_runs("--shard", "1/2"), new_runs("--shard", "2/2")
    assert first and second and sorted(first + second) == sorted(whole)


def test_a_shard_keeps_a_run_with_the_one_that_it_continues():
    chains = [
        ("a", {}),
        ("b", {}),
        ("a2", {"continue_from": "runs/a"}),
        ("a3", {"continue_from": "runs/a2"}),
        ("c", {}),
    ]
    jobs = [grid.Job(name, training, []) for name, training in chains]
    assert [[job.name for job in grid.share_of(jobs, n, 2)] for n in (1, 2)] == [["a", "a2", "a3", "c"], ["b"]]


def test_a_task_with_no_benchmark_runs_on_files(call, write, tmp_path):
    task = load_task("xnli")
    task = write(task_to_toml(dataclasses.replace(task, benchmark=None)), "mine.toml")
    pairs = str(write(tiny.labelled(tiny.make_pairs(12)).assign(language=["en", "ar"] * 6).to_csv(index=False)))
    assert "--train FILE and --test FILE" in call("run_tsne", "--task", str(task), status=2).err
    files = ["--task", str(task), "--train", pairs, "--test", pairs]
    assert "the figure also needs" in call("run_tsne", *files, "--shard", "1/2").err
    assert "PCT" in call("run_tsne", *files).out and (tmp_path / "runs" / "figure3.png").exists()


def script(*words):
    before = "import runpy\nrunpy.run_path('experiments/run_fullshot.py', run_name='__main__')"
    return processes.pct(*words, before=before)


def test_with_no_arguments_it_plans_the_papers_five_seeds_and_warns_a_cpu(tmp_path):
    result = script("--dry-run", "--strategy", "cpu", "--out", tmp_path)
    assert result.stdout.count("preset=paper-fullshot method=pct") == result.stdout.count("the whole test set") == 5
    assert re.search(r"5 runs on .* days, and up to .* GB of disk.* For a smaller run", result.stderr)
    assert not list(tmp_path.iterdir())


def test_each_run_has_a_process_of_its_own_whose_mistakes_come_back(flags):
    command = [sys.executable, processes.CHECKOUT / "experiments" / "run_fullshot.py", *flags, "--seeds", "3"]
    done = subprocess.run([*command, "--sample", "3"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "PCT" in done.stdout
    refused = subprocess.run([*command, "--epochs", "2"], capture_output=True, text=True)
    assert refused.returncode == 2
    assert "epochs is 1 there and 2 now" in refused.stderr


def test_a_run_checkpoints_and_stops_when_its_script_is_killed(flags, tmp_path):
    command = [sys.executable, processes.CHECKOUT / "experiments" / "run_fullshot.py", *flags, "--epochs", "20000"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True) as parent:
        try:
            assert any("loss=" in line for line in parent.stderr)
            parent.kill()
            # The run's process shares this pipe, which therefore closes only when that process has ended too.
            _, said = parent.communicate(timeout=120)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(parent.pid, signal.SIGKILL)
    assert "Traceback" not in said
    assert len(list(tmp_path.glob("runs/*/checkpoints/step-*"))) == 1
