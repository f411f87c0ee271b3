"""What the release stored still opens, answers, resumes and is served."""

import io
import json
import shutil

import httpx
import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file

from tests import tiny
from tests.release.stored import RUNS, pairs_file

pytestmark = pytest.mark.slow


def assert_holds(now, before, where="", tolerance=1e-5):
    """`now` says all that `before` says. It may have more keys."""
    if isinstance(before, dict):
        for key in before.keys() - {"format_version"}:
            assert key in now, f"{where}/{key} is gone"
            assert_holds(now[key], before[key], f"{where}/{key}", tolerance)
    elif isinstance(before, list):
        assert len(now) == len(before), where
        for index, item in enumerate(before):
            assert_holds(now[index], item, f"{where}/{index}", tolerance)
    elif where.endswith("/method") and before == "pct":
        assert now in ("pct", "cloze"), where  # test_version_2.py checks which
    else:
        assert now == (pytest.approx(before, abs=tolerance) if isinstance(before, float) else before), where


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != ".lock"}


def record(run):
    return json.loads((run / "run.json").read_bytes())


def released_answers(stored, name):
    """A `pct predict` command, and what it must print: the answers that the release kept when it scored the pairs."""
    stored.score(name)
    (kept,) = stored.make(name).glob("evaluations/file-*.csv")
    asked = pd.read_csv(stored.folder / pairs_file(name)).rename(columns=str.lower)[["premise", "hypothesis"]]
    table = asked.merge(pd.read_csv(kept), how="left", validate="one_to_one")
    probabilities = table.filter(like="probability_").rename(columns=lambda name: name.removeprefix("probability_"))
    answers = table[["label"]].assign(probabilities=probabilities.to_dict("records")).to_dict("records")
    return f"pct predict {RUNS[name].folder} {pairs_file(name)}", answers


def test_the_old_runs_are_what_these_tests_take_them_for(stored, release):
    assert release.python(stored.folder, "import pct_tf; answer = pct_tf.__file__").startswith(str(release.checkout))
    presets = {"fewshot": "fewshot", "large": "paper-large", "run_fullshot": "paper-large"}
    for name, preset in {**presets, "run_fewshot": "paper-fewshot"}.items():
        assert record(stored.make(name))["preset"] == preset
    assert "token_match.slopes" in tiny.run_weights(stored.make("fewshot"))
    assert (stored.make("fewshot") / "calibration.json").exists()
    assert record(stored.make("pct"))["kept_epoch"] <= 2, "the weights that are kept come from before the checkpoint"


@pytest.mark.parametrize("name", RUNS)
def test_a_run_gives_the_same_answers_without_its_model_or_vectors(name, stored, present, folder):
    predict, answers = released_answers(stored, name)
    stored.copy_run(name, folder)
    for source in ("FacebookAI", "tiny-large", "aligned"):
        shutil.rmtree(folder / source)
    assert_holds(json_lines(present.run(folder, predict)), answers)


@pytest.mark.parametrize("name", ["fewshot", "mp"])
def test_a_run_that_is_scored_afresh_gets_the_same_scores(name, stored, present, folder):
    evaluate, result = stored.score(name)
    shutil.rmtree(stored.copy_run(name, folder) / "evaluations")
    scores = {key: json.loads(result)[key] for key in ("average", "languages", "test")}
    assert_holds(json.loads(present.run(folder, evaluate)), scores)


@pytest.mark.parametrize("name", RUNS)
def test_the_command_that_made_a_run_finds_it_trained(name, stored, present, folder):
    stored.score(name)
    run = stored.copy_run(name, folder)
    before = files(run)
    present.run(folder, RUNS[name].upgraded)
    for path, content in before.items():
        # A script scores again where a result does not say which weights it is of. The figures must stay.
        if path.parent.name != "evaluations":
            assert path.read_bytes() == content, path
        elif path.suffix == ".json":
            assert_holds(json.loads(path.read_bytes()), json.loads(content), path.name)


@pytest.mark.parametrize("name", RUNS)
def test_the_command_that_began_a_run_resumes_it_to_the_releases_weights(name, stored, present, folder):
    run, finished = stored.copy_run(name, folder, stopped=True), stored.make(name)
    assert record(run)["state"] == "training"
    # Training again from the start would reach the same weights, but would lose this time.
    (state,) = run.glob("checkpoints/step-*/state.json")
    state.write_text(json.dumps({**json.loads(state.read_bytes()), "seconds": 1e6}))

    present.run(folder, RUNS[name].upgraded)
    assert record(run)["state"] == "trained"
    assert record(run)["train_seconds"] >= 1e6
    assert record(run)["kept_epoch"] == record(finished)["kept_epoch"]
    history, expected = (pd.read_csv(each / "history.csv") for each in (run, finished))
    pd.testing.assert_frame_equal(history[expected.columns], expected, rtol=1e-4, atol=1e-6)
    weights = tiny.run_weights(run)
    for key, values in tiny.run_weights(finished).items():
        # A key's bias has a true gradient of zero, so the optimizer moves it by rounding error alone.
        # The release also stored the LM head of an FT run, which never uses it.
        if not key.endswith("key.bias") and not (name == "ft" and key.startswith("lm_head.")):
            np.testing.assert_allclose(weights[key], values, atol=1e-4, err_msg=key)


@pytest.mark.parametrize("name", ["run_fewshot", "run_fullshot"])
def test_a_script_reads_back_the_scores_of_a_run_whose_weights_were_dropped(name, stored, release, present, folder):
    evaluate, result = stored.score(name)
    run = stored.copy_run(name, folder)
    release.run(folder, f"{RUNS[name].command} --drop-weights --results before")
    assert not (run / "model").exists()
    before = files(run)

    present.run(folder, f"{RUNS[name].upgraded} --drop-weights --results now")
    (kept,) = (folder / "before").iterdir()
    assert_holds(json.loads((folder / "now" / kept.name).read_bytes()), json.loads(kept.read_bytes()))
    assert_holds(json.loads(present.run(folder, evaluate)), json.loads(result))
    assert files(run) == before


def test_a_new_run_goes_on_from_an_old_one(stored, present, folder):
    stored.copy_run("fewshot", folder)
    predict, answers = released_answers(stored, "continued")
    present.run(folder, RUNS["continued"].command)
    assert_holds(json_lines(present.run(folder, predict)), answers, tolerance=1e-4)


@pytest.mark.parametrize("results", ["runs", "fullshot", "scenarios"])
def test_a_report_of_old_results_has_every_old_figure(results, stored, release, present, folder):
    if results == "runs":
        for name in RUNS:
            stored.score(name)
    source = stored.folder / "runs" if results == "runs" else release.checkout / "experiments/results" / results
    shutil.copytree(source, folder / "results")
    # Not names and notes, which are prose, nor intervals, which the release drew afresh for each report.
    figures = ["language", "seeds", "pairs", "accuracy", "deviation", "macro_f1"]
    before, now = (
        pd.read_csv(io.StringIO(version.run(folder, "pct report results --format csv")))[figures].fillna(-1)
        for version in (release, present)
    )
    assert len(before) > 10
    assert set(before.itertuples(index=False)) <= set(now.itertuples(index=False))


def test_an_old_saved_model_is_served(stored, present):
    answers = released_answers(stored, "fewshot")[1]
    stored.printed("pct export runs/fewshot --to savedmodel --out export")
    pairs = pd.read_csv(stored.folder / "test.csv").drop(columns="label")
    expected = [{"label": each["label"], "probabilities": [*each["probabilities"].values()]} for each in answers]
    with present.serving(stored.folder, "pct serve export") as address, httpx.Client(trust_env=False) as http:
        by_row = http.post(f"{address}:predict", json={"instances": pairs.to_dict("records")}, timeout=120)
        by_column = http.post(f"{address}/versions/1:predict", json={"inputs": pairs.to_dict("list")}, timeout=120)
        status, metadata = http.get(address, timeout=120), http.get(f"{address}/metadata", timeout=120)
    assert_holds(by_row.json(), {"predictions": expected}, tolerance=1e-4)
    assert_holds(by_column.json(), {"outputs": pd.DataFrame(expected).to_dict("list")}, tolerance=1e-4)
    assert_holds(status.json(), {"model_version_status": [{"version": "1", "state": "AVAILABLE"}]})
    assert "serving_default" in metadata.json()["metadata"]["signature_def"]["signature_def"]


@pytest.mark.parametrize("name", ["fewshot", "ft", "mp"])
def test_an_old_run_gives_the_same_hugging_face_export(name, stored, present, folder):
    stored.copy_run(name, folder)
    line = f"pct export runs/{name} --to huggingface --out hub/{name}"
    stored.printed(line)
    present.run(folder, line)
    before, now = stored.folder / "hub" / name, folder / "hub" / name
    assert {path.name for path in before.iterdir()} <= {path.name for path in now.iterdir()}
    np.testing.assert_equal(*(load_file(each / "model.safetensors") for each in (now, before)))
    for file in ("pct.json", "config.json", "tokenizer.json"):
        written, expected = (json.loads((each / file).read_bytes()) for each in (now, before))
        expected.pop("versions", None)
        assert_holds(written, expected, file)
