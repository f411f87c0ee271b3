import json
import re
import shutil
import tomllib
from importlib import metadata

import numpy as np
import pandas as pd
import pytest

import pct_tf
from pct_tf.backbone.pretrained import load_tokenizer
from pct_tf.cli.main import COMMANDS, main
from pct_tf.own_task.task_tools import new_task_text
from pct_tf.tasks.task_file import load_task
from tests import processes, tiny

NO_TENSORFLOW = "sys.modules['tensorflow'] = None"


@pytest.fixture
def pairs_file(tmp_path):
    tiny.labelled(tiny.make_pairs(6)).to_csv(tmp_path / "pairs.csv", index=False)
    return tmp_path / "pairs.csv"


def output(capsys, *words, status=0):
    assert main(list(map(str, words))) == status
    return capsys.readouterr()


def test_help_and_data_check_need_no_tensorflow(pairs_file):
    every_help = f"""{NO_TENSORFLOW}
import contextlib
from pct_tf.cli.main import COMMANDS, main
for words in [[], *([name] for name in COMMANDS)]:
    with contextlib.suppress(SystemExit):
        main([*words, "--help"])
"""
    result = processes.pct("data", "check", pairs_file, "--task", "xnli", "--rows", before=every_help)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("usage: pct") == len(COMMANDS) + 1
    assert json.loads(result.stdout.splitlines()[-1])["label"] == "contradiction"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--train", "nowhere.csv"], "nowhere.csv"),
        (["--preset", "paper-fewshots"], "Did you mean 'paper-fewshot'"),
        (["--model", "nobody/nothing"], "cannot get the model 'nobody/nothing'"),
        (["--model", "/no/such/folder"], "neither a folder nor a hub name"),
        (["--max-length", "600"], "at most 512"),
        (["--out", "HERE"], "holds something that is not a run (pairs.csv)"),
    ],
)
def test_a_mistake_gets_one_message_before_tensorflow_is_loaded(tiny_model, pairs_file, tmp_path, flags, message):
    words = ["train", "--task", "xnli", "--train", pairs_file, "--model", tiny_model, "--preset", "fewshot"]
    flags = [tmp_path if flag == "HERE" else flag for flag in flags]
    result = processes.pct(*words, "--out", tmp_path / "run", *flags, before=NO_TENSORFLOW)
    assert (result.returncode, result.stdout, len(result.stderr.splitlines())) == (2, "", 1), result.stderr
    assert message in result.stderr
    assert list(tmp_path.iterdir()) == [pairs_file]


def test_a_moved_run_predicts_the_same_with_no_network_no_cache_and_no_noise(tiny_model, pairs_file, tmp_path):
    model = shutil.copytree(tiny_model, tmp_path / "model")
    run = pct_tf.train("xnli", train=pairs_file, model=model, out=tmp_path / "run", epochs=1)
    expected = run.predict(pairs_file)
    shutil.rmtree(model)
    moved = shutil.move(run.path, tmp_path / "elsewhere")
    result = processes.pct("predict", moved, "-", stdin=pairs_file.read_text(), HF_HOME=tmp_path / "empty")
    answers = [json.loads(line) for line in result.stdout.splitlines()]
    assert [answer["label"] for answer in answers] == expected["label"].tolist()
    found = [list(answer["probabilities"].values()) for answer in answers]
    np.testing.assert_allclose(found, expected.filter(like="probability_"), atol=1e-6)
    allowed = ["predicting"]
    if metadata.version("tensorflow").startswith("2.19."):
        # This release announces XLA at any log level.
        allowed += ["WARNING: All log messages before absl", "I0000"]
    assert all(line.startswith(tuple(allowed)) for line in result.stderr.splitlines() if line), result.stderr


def test_predict_writes_the_inputs_columns_and_overwrites_nothing_unasked(trained_run, tmp_path, capsys):
    source, out = tmp_path / "in.csv", tmp_path / "out.xlsx"
    source.write_text("ticket,premise,hypothesis\n007,The man sings.,The man never sings.\n008,,=1+1\n")
    output(capsys, "predict", trained_run.path, source, "--out", out)
    table = pd.read_excel(out, dtype=str)
    assert (table["ticket"].tolist(), table["hypothesis"][1]) == (["007", "008"], "=1+1")
    assert table["label"].isna().tolist() == [False, True]
    assert "exists" in output(capsys, "predict", trained_run.path, source, "--out", out, status=2).err
    last = json.loads(output(capsys, "predict", trained_run.path, source).out.splitlines()[1])
    assert (last["label"], last["probabilities"]) == (None, None)
    assert "empty" in last["problem"]


def test_evaluate_calibrate_and_report(trained_run, tiny_data, tmp_path, capsys):
    run = shutil.copytree(trained_run.path, tmp_path / "run", ignore=shutil.ignore_patterns("evaluations"))
    words = ["evaluate", run, "--data-dir", tiny_data, "--languages", "EN,fr", "--sample", 6, "--json"]
    result = json.loads(output(capsys, *words).out)
    assert {code: scores["n"] for code, scores in result["languages"].items()} == {"en": 6, "fr": 6}
    assert f"{100 * result['average']:.1f}" in output(capsys, "report", run).out
    tiny.make_pairs(20, language="it", start=40)[["premise", "hypothesis"]].to_csv(tmp_path / "it.csv", index=False)
    shares = "entailment=1,neutral=1,contradiction=1"
    shown = output(capsys, "calibrate", run, tmp_path / "it.csv", "--language", "IT", "--distribution", shares).out
    assert shown.splitlines()[1].startswith("it ")


def test_prompt(tiny_model, capsys):
    words = [
        "prompt",
        "--task",
        "xnli",
        "--model",
        tiny_model,
        "--premise",
        "a <mask>",
        "--hypothesis",
        "{premise}",
        "--json",
    ]
    captured = output(capsys, *words, "--language", "it")
    question = json.loads(captured.out)
    assert question["text"] == "<s>a <mask></s></s>Question: {premise}? Answer: <mask></s>"
    assert question["tokens"].index("<mask>") == question["mask_position"] == len(question["input_ids"]) - 2
    assert "no template for it" in captured.err


def test_a_new_task_file_trains_as_it_stands(tiny_model, tmp_path, capsys):
    labels = ["yes", 'a "quoted" {one}', "YES!"]
    rows = tiny.make_pairs(6, language="pt_BR")[["premise", "hypothesis", "language"]].assign(label=labels * 2)
    rows.to_csv(tmp_path / "mine.csv", index=False)
    model, task_file = ["--model", tiny_model], tmp_path / "mine.toml"
    output(capsys, "task", "new", tmp_path / "mine.csv", "--out", task_file, *model)
    task = load_task(task_file)
    assert (set(task.labels), task.source_language) == (set(labels), "pt")
    assert "No problems found" in output(capsys, "task", "check", task_file, *model).out
    words = ["train", "--task", task_file, "--train", tmp_path / "mine.csv", "--epochs", 1, "--out", tmp_path / "run"]
    assert "this run uses fewshot" in output(capsys, *words, *model).err


def test_a_new_task_gives_words_to_labels_that_are_no_piece(tiny_model):
    text = new_task_text("tickets", ["duplicate", "not_duplicate"], "en", load_tokenizer(tiny_model))
    assert tomllib.loads(text)["words"] == {"duplicate": "Yes", "not_duplicate": "No"}


def test_task_check_lists_every_problem(tiny_model, tmp_path, capsys):
    (tmp_path / "bad.toml").write_text(
        'labels = ["a", "b"]\nwords = { a = "Yes", b = "No No" }\ntemplates.en = "{premise} ☃ {mask} {hypothesis}"'
    )
    captured = output(capsys, "task", "check", tmp_path / "bad.toml", "--model", tiny_model, status=2)
    assert "splits into ['▁No', '▁No']" in captured.err
    assert "does not know" in captured.err


def test_demo(tiny_model, tmp_path, capsys):
    shown = output(capsys, "demo", "--model", tiny_model, "--epochs", 1, "--out", tmp_path).out
    assert "no benchmark" in shown
    assert all(f"\n{language} " in shown for language in load_task("xnli").prompt().templates)
    assert shown.count("->") == 5
    assert re.search(r"epoch +English question +second question +KL term\n +1( +\d+\.\d+){3}\n", shown)
