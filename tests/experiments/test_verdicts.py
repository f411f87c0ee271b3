"""The claims, their rules on invented results, and the page."""

import json
import re

import pytest

from experiments import reproduce, write_results
from experiments.reproduction.claims import read_claims
from experiments.reproduction.evidence import read_evidence
from experiments.reproduction.learning_curve import by_training_pairs, learning_curve
from pct_tf.report.results import write_result
from tests.processes import CHECKOUT


@pytest.fixture
def store(result_of, make_table, xnli_languages, tmp_path):
    def store_seeds(method, *accuracies, pairs=900, **run):
        for seed, accuracy in enumerate(accuracies, 1):
            table = make_table(xnli_languages, pairs, accuracy, seed=seed + 10 * len(list(tmp_path.iterdir())))
            result = result_of(table, method=method, seed=seed, **{"preset": "authors-fewshot", **run})
            write_result(tmp_path / f"{len(list(tmp_path.iterdir()))}.json", result)

    return store_seeds


@pytest.fixture
def judged(tmp_path, capsys):
    def by_claim(folder=tmp_path, *words):
        assert reproduce.main(["--judge", str(folder), "--json", *map(str, words)]) == 0
        return {each["claim"]: each for each in json.loads(capsys.readouterr().out)}

    return by_claim


def test_every_table_and_the_measured_figure_has_claims_and_an_empty_folder_settles_none(judged):
    claims = read_claims()
    assert {claim.place for claim in claims if claim.paper == "qi"} == {
        "Figure 3",
        *(f"Table {n}" for n in range(1, 10)),
    }
    verdicts = judged()
    assert len({each["id"] for each in verdicts.values()}) == len(claims) > 15
    assert {each["verdict"] for each in verdicts.values()} == {"not run"}


@pytest.mark.parametrize(
    ("accuracies", "options", "verdict"),
    [
        ((0.43,), {}, "holds"),
        ((0.43,), {"pairs": 30}, "not shown"),
        ((0.36,), {}, "not shown"),
        ((0.36, 0.36, 0.36), {}, "fails"),
        ((0.43,), {"changed": {"epochs": 3}}, "not run"),
        ((0.43,), {"preset": "fewshot"}, "not run"),
        ((0.43,), {"test": {"split": "dev"}}, "not run"),
        ((0.43,), {"test": {"calibrated": True}}, "not run"),
    ],
)
def test_a_score(store, judged, accuracies, options, verdict):
    store("pct", *accuracies, **options)
    assert judged()["K=16: PCT reaches its score"]["verdict"] == verdict


def test_wins_and_steadiness(store, judged):
    store("pct", 0.43, 0.43, 0.43)
    store("ft", 0.35, 0.35)
    store("dp", 0.5, 0.5)
    store("sp", 0.3)
    store("mp", 0.3, 0.45)
    store("dp", 0.35, 0.35, preset="dp-fewshot")
    store("pct", 0.3, 0.45, 0.6, shots=32)
    verdicts = judged()
    wins = [verdicts[f"K=16: PCT beats {name} trained by PCT's recipe"] for name in ("FT", "DP", "SP", "MP")]
    assert [each["verdict"] for each in wins] == ["holds", "fails", "not shown", "not shown"]
    assert "fewer seeds" in wins[0]["notes"][0] and "Cannot be judged" in wins[2]["notes"][0]
    assert verdicts["K=16: PCT beats DP trained by its published recipe"]["verdict"] == "holds"
    assert [verdicts[f"K={k}: PCT is steady over seeds"]["verdict"] for k in (16, 32)] == ["holds", "fails"]


def test_a_share_of_the_data_says_so_and_meets_only_the_same_share(store, judged):
    fullshot = {"shots": None, "preset": "paper-fullshot"}
    store("pct", 0.6, 0.6, data={"train_rows": 6000}, **fullshot)
    store("ft", 0.5, 0.5, data={"train_rows": 6000}, **fullshot)
    store("dp", 0.5, 0.5, **fullshot)
    verdicts = judged()
    score, win = (
        verdicts["PCT on XLM-R base reaches its XNLI score"],
        verdicts["PCT beats fine-tuning of XLM-R base on XNLI"],
    )
    assert (score["verdict"], win["verdict"]) == ("not shown", "holds")
    assert all("6,000 of 392,702" in " ".join(each["notes"]) for each in (score, win))
    assert verdicts["PCT beats DP on XNLI"]["verdict"] == "not run"


@pytest.mark.parametrize(("accuracy", "verdict"), [(0.7, "holds"), (0.75, "not shown"), (0.8, "fails")])
def test_that_another_sampling_is_no_better(store, judged, accuracy, verdict):
    fullshot = {"shots": None, "preset": "paper-fullshot"}
    store("pct", 0.75, 0.75, **fullshot)
    store("pct", accuracy, accuracy, changed={"template_sampling": "inverse"}, **fullshot)
    assert judged()["On XLM-R base, inverse sampling of templates does not beat uniform"]["verdict"] == verdict


def test_the_page_has_the_baselines_both_ways_and_replaces_no_file_of_the_users(judged, tmp_path, capsys):
    judged(CHECKOUT / "experiments/results", "--out", tmp_path)
    for ending in ("md", "html", "tex"):
        page = (tmp_path / f"reproduction.{ending}").read_text()
        assert all(
            words in page for words in ("by its published recipe, 1 seed", "s recipe, 3 seeds", "Table 9", "43.1")
        )
    (tmp_path / "reproduction.md").write_text("mine")
    assert reproduce.main(["--judge", str(tmp_path), "--out", str(tmp_path)]) == 2
    assert "did not write it" in capsys.readouterr().err


def test_the_results_page_is_what_the_stored_results_give():
    page, stored = write_results.PAGE.read_text(), read_evidence(write_results.RESULTS)
    assert write_results.regenerated(page, stored) == page, "run `python experiments/write_results.py`"
    altered = page.replace("| holds", "| fails", 1)
    assert write_results.regenerated(altered, stored) == page != altered
    # Its words and markers. Their places depend on matplotlib's version.
    kept, drawn = (
        re.findall(rb"<use |[^>]+</text>", svg) for svg in (write_results.CURVE.read_bytes(), learning_curve(stored))
    )
    assert kept == drawn != [], "run `python experiments/write_results.py`"


def test_the_learning_curve_has_each_share_once_by_its_largest_test_and_no_altered_run(store, tmp_path):
    fullshot = {"shots": None, "preset": "paper-fullshot"}
    for rows, pairs, accuracy in ((20_000, 300, 0.9), (20_000, 900, 0.6), (100_000, 300, 0.7)):
        store("pct", accuracy, pairs=pairs, data={"train_rows": rows}, test={"sample": pairs}, **fullshot)
    store("pct", 0.5, data={"train_rows": 6_000}, changed={"epochs": 1}, **fullshot)
    systems = by_training_pairs(read_claims()[0].experiments[0], read_evidence(tmp_path))
    assert [(each.train_rows, round(each.accuracy(), 1)) for each in systems] == [(20_000, 0.6), (100_000, 0.7)]
