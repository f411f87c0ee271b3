"""What a run gets with no flag, and what it is then called."""

import json

import pandas as pd
import pytest

import pct_tf
from pct_tf.report.formats import format_report
from pct_tf.report.sections import build_report
from pct_tf.runs.basis import read_current_results
from pct_tf.runs.plan import make_plan
from pct_tf.tasks.method import PAPER_METHODS
from tests import tiny

ROWS = tiny.labelled(tiny.make_pairs(6))
GERMAN = "{premise}{sep}{hypothesis}? {mask}"
ONE_TEMPLATE = {
    "labels": ["entailment", "neutral", "contradiction"],
    "words": {"entailment": "Yes", "neutral": "Maybe", "contradiction": "No"},
    "templates": {"en": "{premise} {mask}, {hypothesis}"},
}


@pytest.mark.parametrize("method", [None, *PAPER_METHODS])
def test_shots_gives_every_method_the_recipe_of_table_3(method, tmp_path):
    plan = make_plan("xnli", tmp_path, data_dir="data", shots=16, method=method)
    assert (plan.preset, plan.settings.method.name) == ("authors-fewshot", method or "pct")
    assert (plan.settings.keep, plan.settings.learning_rate, plan.settings.batch_size) == ("last", 2e-5, 32)


@pytest.mark.parametrize(
    ("edits", "prompt"),
    [
        ({}, "authors"),
        ({"templates": {"it": GERMAN}}, "authors"),
        ({"words": {"neutral": "Maybe"}}, "authors"),
        ({"templates": {"de": GERMAN}}, "default"),
        ({"templates": {"de": GERMAN}, "prompts": {"authors": {"templates": {"fr": GERMAN}}}}, "authors"),
    ],
)
def test_a_presets_prompt_never_hides_the_users_templates(edits, prompt, tmp_path):
    assert make_plan({"extends": "xnli", **edits}, tmp_path, data_dir="data", shots=16).settings.prompt == prompt


@pytest.mark.parametrize(
    ("task", "options", "name"),
    [
        ("xnli", {}, "pct"),
        ("xnli", {"method": "cloze"}, "cloze"),
        ({"extends": "xnli", "prompts": {"wordless": {"words": {"neutral": "Maybe"}}}}, {}, "cloze"),
        ("xnli", {"preset": "paper-fullshot", "method": "pct", "consistency_weight": 0}, "cloze"),
        ("xnli", {"preset": "paper-fullshot", "method": "cloze"}, "cloze"),
        (ONE_TEMPLATE, {"preset": "paper-fullshot"}, "cloze"),
    ],
)
def test_a_run_is_named_pct_just_when_it_has_a_kl_term(task, options, name, tiny_model, tmp_path):
    run = pct_tf.train(task, train=ROWS, model=tiny_model, out=tmp_path / "run", epochs=1, **options)
    last = pd.read_csv(run.path / "history.csv").iloc[-1]
    has_kl_term = "augmented_loss" in last and last["loss"] > last["original_loss"] + last["augmented_loss"] + 1e-4
    assert has_kl_term == (name == "pct")
    result = run.evaluate(ROWS)
    assert result["run"]["method"] == json.loads((run.path / "run.json").read_text())["settings"]["method"] == name
    assert ("PCT" in format_report(build_report([result]))) == has_kl_term
    card = run.export(tmp_path / "hub", to="huggingface") / "README.md"
    assert ("PCT" in card.read_text()) == has_kl_term
    assert pct_tf.train(task, train=ROWS, model=tiny_model, out=run.path, epochs=1, **options).path == run.path


def test_pct_is_refused_where_it_cannot_have_a_second_question(tmp_path):
    with pytest.raises(pct_tf.InputError, match="Add a template"):
        make_plan(ONE_TEMPLATE, tmp_path, train=ROWS, method="pct")


def test_runs_that_ask_differently_are_never_pooled(tiny_model, tmp_path):
    tasks = [{}, {}, {"templates": {"de": GERMAN}}, {"words": {"neutral": "Maybe"}}]
    options = {"train": ROWS, "model": tiny_model, "preset": "paper-fullshot", "epochs": 1}
    for seed, edits in enumerate(tasks):
        pct_tf.train({"extends": "xnli", **edits}, out=tmp_path / str(seed), seed=seed, **options).evaluate(ROWS)
    report = build_report(read_current_results([tmp_path]))
    plain, german, words = report.sections[0].systems
    assert (plain.name, len(plain.results)) == ("PCT", 2)
    assert "templates" in german.name and "words" in words.name and german.name != words.name
    assert f"templates.de={GERMAN}" in " ".join(german.caveats)
    assert "The task changes the built-in prompt: words.neutral." in words.caveats


def test_other_weights_or_pairs_under_the_same_name_are_another_system(tiny_model, tmp_path):
    other = tiny.write_checkpoint(tmp_path / "other" / tiny_model.name, seed=1)
    given = [(tiny_model, ROWS), (tiny_model, ROWS), (other, ROWS), (tiny_model, ROWS[::-1][:5])]
    runs = [
        pct_tf.train("xnli", train=rows, model=model, shots=1, epochs=1, seed=seed, out=tmp_path / str(seed))
        for seed, (model, rows) in enumerate(given)
    ]
    results = [run.evaluate(tiny.labelled(tiny.make_pairs(6, start=6))) for run in runs]
    systems = build_report(results).sections[0].systems
    assert [len(system.results) for system in systems] == [2, 1, 1]
    assert all("model #" in system.name and "training pairs #" in system.name for system in systems)
