import shutil

import numpy as np
import pytest
from scipy import stats

from pct_tf.errors import InputError
from pct_tf.report.formats import format_report
from pct_tf.report.results import read_results, write_result
from pct_tf.report.sections import build_report
from pct_tf.report.tables import section_tables

FULL = {"shots": None, "preset": "paper-fullshot"}
LARGE = {"shots": None, "preset": "paper-large", "model": "FacebookAI/xlm-roberta-large"}
BILSTM = {"shots": None, "preset": "dalli-bilstm", "model": None, "method": "bilstm"}


def systems_of(*results):
    (section,) = build_report(results).sections
    return section.systems


def test_seeds_are_grouped_and_set_beside_the_paper(result_of, make_table, xnli_languages):
    results = [result_of(make_table(xnli_languages, seed=seed), seed=seed) for seed in (1, 2, 3)]
    (system,) = systems_of(*results)
    averages = [result["average"] for result in results]
    assert system.accuracy() == pytest.approx(np.mean(averages))
    assert system.deviation() == pytest.approx(stats.tstd(averages))
    assert system.difference() == pytest.approx(np.mean(averages) - 0.431)
    assert system.caveats == []
    assert "43.1 ± 1.0" in format_report(build_report(results))


def test_a_result_from_before_a_setting_existed_joins_those_that_have_it_off(result_of):
    results = [result_of(seed=seed, settings={"match_share": share}) for seed, share in ((2, 0.0), (3, 0.5))]
    systems = {system.name: len(system.results) for system in systems_of(result_of(), *results)}
    assert systems == {"PCT, K=16": 2, "PCT, match_share=0.5, K=16": 1}


def test_one_seeds_intervals_are_exactly_those_of_its_evaluation(result_of):
    result = result_of()
    (alone,), (pooled,) = systems_of(result), systems_of(result_of(seed=2), result)
    for system in (alone, pooled.each_seed()[0]):
        assert system.interval() == result["interval"]
        assert all(system.interval(group) == scores["interval"] for group, scores in result["languages"].items())


def test_other_settings_other_data_and_repeated_seeds_are_not_averaged(result_of):
    systems = systems_of(
        result_of(),
        result_of(seed=2, settings={"epochs": 3}),
        result_of(name="again", train_seconds=590.0),
        result_of(seed=3, name="mine", data={"source": "file"}),
    )
    assert [len(system.results) for system in systems] == [1, 1, 1, 1]
    assert len({system.name for system in systems}) == 4
    assert "PCT, epochs=3, K=16" in [system.name for system in systems]


@pytest.mark.parametrize(
    ("changes", "table", "english"),
    [
        (FULL, "1", 84.9),
        ({**FULL, "method": "ft"}, "1", 84.6),
        ({**FULL, "method": "dp"}, "1", 83.9),
        ({**LARGE, "model": "microsoft/infoxlm-large"}, "1", 88.6),
        ({**FULL, "task": "pawsx", "data": {"source": "pawsx"}, "test": {"source": "pawsx"}}, "2", 94.5),
        ({"method": "sp", "shots": 64}, "3", 49.0),
        ({"preset": "fewshot", "method": "dp", "test": {"templates": "own"}}, "3", 46.5),
        ({**LARGE, "changed": {"train_languages": ["all"]}}, "4", 88.7),
        ({**FULL, "changed": {"consistency_weight": 0.0}}, "5", 84.6),
        ({**FULL, "method": "dp", "test": {"templates": "own"}}, "5", 83.9),
        ({**FULL, "test": {"templates": "source"}}, "5", 84.8),
        ({**FULL, "changed": {"prompt": "mask-last"}}, "5", 84.6),
        ({**FULL, "changed": {"template_sampling": "proportional"}}, "6", 85.1),
        ({**LARGE, "changed": {"template_sampling": "inverse"}}, "6", 88.4),
        ({**BILSTM, "data": {"source": "snli"}, "test": {"source": "snli", "split": "dev"}}, "4.4", 84.7),
    ],
)
def test_each_experiment_finds_its_row(result_of, changes, table, english):
    (system,) = systems_of(result_of(**changes))
    assert (system.counterpart.row.table, 100 * system.published("en")) == (table, pytest.approx(english))
    assert system.difference("en") == pytest.approx(system.accuracy("en") - english / 100)


@pytest.mark.parametrize(
    "changes",
    [
        {"shots": 8},
        {"task": "mine"},
        {"model": "tiny"},
        {"continued_from": "earlier"},
        {"data": {"source": "file"}},
        {"changed": {"consistency_weight": 0.0}},
        {**FULL, "changed": {"consistency_weight": 0.0, "prompt": "mask-last"}},
        {"test": {"split": "dev"}},
        {"test": {"scenario": "translate-test"}},
        {"test": {"source": "file"}},
    ],
)
def test_other_experiments_have_no_published_row(result_of, changes):
    assert systems_of(result_of(**changes))[0].counterpart is None


def test_partial_training_is_marked_and_gets_no_difference(result_of):
    result = result_of(**FULL, changed={"max_train": 6000}, data={"train_rows": 6000}, test={"sample": 90})
    assert systems_of(result)[0].difference() is None
    text = format_report(build_report([result]))
    for mark in ("6,000 of 392,702", "sample of 90", "max_train=6000", "(reference only)"):
        assert mark in text


def test_a_sample_larger_than_the_data_is_reported_at_its_real_size(result_of, make_table):
    text = format_report(build_report([result_of(make_table(pairs=60), test={"sample": 600})]))
    assert text.count("sample of 60 pairs") == 2
    assert "sample of 600" not in text


def test_some_languages_are_compared_with_the_same_published_ones(result_of):
    (system,) = systems_of(result_of())
    assert system.published() == pytest.approx((0.465 + 0.443 + 0.425) / 3)
    assert "cover only en, fr, ur" in " ".join(system.caveats)


@pytest.mark.parametrize(("rows", "corresponds"), [(392_702, True), (20_000, False)])
def test_a_fine_tuned_run_corresponds_only_if_its_parent_had_all_the_data(result_of, make_table, rows, corresponds):
    parent = result_of(**BILSTM, name="parent", data={"train_rows": rows})
    child = result_of(make_table(["en-fr"]), **BILSTM, continued_from="parent", test={"scenario": "cross"})
    report = build_report([parent, child], scenario="cross")
    (system,) = report.sections[0].systems
    assert (system.published("en-fr"), system.difference() is not None) == (pytest.approx(0.553), corresponds)
    assert system.counterpart.per_label["neutral"] == {"en-fr": pytest.approx(0.419)}
    assert "Table 4.8" in format_report(report)


def test_results_on_different_pairs_are_not_compared(result_of, make_table):
    report = build_report([result_of(), result_of(make_table(first=3), method="dp")], baseline="dp")
    assert [len(section.comparisons) for section in report.sections] == [0, 0]
    assert len({section.title for section in report.sections}) == 2
    assert "different sets of pairs" in report.notes[0]
    assert "was not scored on" in report.notes[1]


def test_the_same_pairs_are_compared_and_pooled_under_any_name(result_of, make_table, labels):
    def in_file(name, table=None, test=(), **run):
        return result_of(table, test={"source": "file", "split": name, **dict(test)}, **run)

    table = make_table(seed=5)
    reordered = table.assign(label=2 - table["label"], prediction=2 - table["prediction"])
    results = [
        in_file("a.csv"),
        in_file("b.xlsx"),
        in_file("b.xlsx", seed=2, test={"also_in_training": 1}),
        in_file("a.csv", reordered, labels=labels[::-1], method="ft"),
    ]
    (section,) = build_report(results).sections
    assert section.title == "a.csv = b.xlsx"
    assert [len(system.results) for system in section.systems] == [1, 2]
    (comparison,) = section.comparisons
    assert (
        comparison.interval
        == build_report([results[0], results[2], in_file("a.csv", table, method="ft")])
        .sections[0]
        .comparisons[0]
        .interval
    )
    assert len(build_report([results[0], result_of(method="ft", test={"sample": 600})]).sections) == 1
    assert len(build_report([results[0], in_file("c.csv", make_table(["de"]))]).sections) == 2


def test_a_renamed_or_copied_run_has_its_present_name(tmp_path, result_of, make_table):
    child = result_of(make_table(["en-fr"]), **BILSTM, name="child", continued_from="old", test={"scenario": "cross"})
    for folder, result in (("new", result_of(**BILSTM, name="old")), ("child", child)):
        write_result(tmp_path / folder / "evaluations/test.json", result)
        (tmp_path / folder / "run.json").write_text("{}")
    shutil.copytree(tmp_path / "new", tmp_path / "copy")
    assert read_results([tmp_path / "copy/evaluations/test.json"])[0]["run"]["name"] == "copy"
    report = build_report(read_results([tmp_path]), baseline="new")
    (parent,), (tuned,) = (section.systems for section in report.sections)
    assert (parent.run_names, len(parent.results)) == (("copy", "new"), 1)
    assert tuned.difference() is not None


def test_differences_are_tested_against_the_baseline(result_of, make_table):
    good, poor = result_of(make_table(accuracy=0.8, seed=1)), result_of(make_table(accuracy=0.4), method="ft")
    (comparison,) = build_report([good, poor], baseline="ft").sections[0].comparisons
    accuracies = [[scores["accuracy"] for scores in result["languages"].values()] for result in (good, poor)]
    assert comparison.t_test_p == pytest.approx(stats.ttest_rel(*accuracies).pvalue)
    assert comparison.difference == pytest.approx(good["average"] - poor["average"])
    assert 0 < comparison.interval[0] < comparison.difference < comparison.interval[1]
    assert comparison.bootstrap_p < 0.001


def test_the_default_baseline_is_plain_pct_at_the_same_k(result_of):
    results = [result_of(shots=shots, method=method) for method in ("pct", "dp") for shots in (16, 32)]
    comparisons = build_report(results).sections[0].comparisons
    pairs = [(each.system.name, each.baseline.name) for each in comparisons]
    assert pairs == [("DP, K=16", "PCT, K=16"), ("DP, K=32", "PCT, K=32")]
    assert [(each.interval, each.bootstrap_p) for each in comparisons] == [([0, 0], 1)] * 2


def test_methods_under_different_recipes_are_neither_ranked_nor_tested_unasked(result_of):
    results = [result_of(), result_of(method="dp", preset="dp-fewshot", seed=2)]
    (section,) = build_report(results).sections
    assert not section.comparisons and not section_tables(section)[0].bold
    assert len(build_report(results, baseline="pct").sections[0].comparisons) == 1


def test_systems_are_compared_on_the_languages_that_they_share(result_of, make_table):
    report = build_report([result_of(), result_of(make_table(["ur", "fr"]), method="dp")])
    assert report.sections[0].comparisons[0].groups == ("ur", "fr")
    assert "Averaged over 2 of these 3 languages" in format_report(report)


@pytest.mark.parametrize("option", ["baseline", "split", "scenario"])
def test_an_option_that_matches_nothing_is_refused(result_of, option):
    with pytest.raises(InputError, match=f"unknown {option}.*Choose from"):
        build_report([result_of()], **{option: "absent"})
