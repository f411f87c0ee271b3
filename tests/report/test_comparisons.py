"""When a report calls a win, and what it calls its rows."""

import csv
import io
import itertools
import re
from dataclasses import replace

import numpy as np
import pytest

from pct_tf.errors import InputError
from pct_tf.report.comparisons import compare
from pct_tf.report.formats import format_comparisons_csv, format_report
from pct_tf.report.plots import PLOTS
from pct_tf.report.results import read_results
from pct_tf.report.sections import build_report
from pct_tf.report.statistics import interval_with_seeds
from tests.processes import CHECKOUT


@pytest.fixture
def seeds_of(result_of, make_table):
    def results(method, *accuracies):
        tables = [make_table(pairs=900, accuracy=each, seed=seed + len(method)) for seed, each in enumerate(accuracies)]
        return [result_of(table, method=method, seed=seed) for seed, table in enumerate(tables, 1)]

    return results


@pytest.mark.parametrize(
    ("ours", "verdict"),
    [
        ((0.9,), "cannot be judged: one seed"),
        ((0.9, 0.5), "not shown"),
        ((0.7, 0.71), "better"),
        ((0.5, 0.51), "worse"),
    ],
)
def test_a_win_needs_the_spread_of_the_seeds(seeds_of, ours, verdict):
    report = build_report([*seeds_of("pct", 0.6, 0.61), *seeds_of("ft", *ours)])
    assert report.sections[0].comparisons[0].bootstrap_p < 0.01
    assert f"  {verdict}  " in format_report(report)
    assert [row["verdict"] for row in csv.DictReader(io.StringIO(format_comparisons_csv(report)))] == [verdict]


def test_no_split_of_pcts_own_five_seeds_gives_a_win():
    files = (CHECKOUT / "experiments/results/fewshot").glob("pct-authors-k16-*-own-labels-1200.json")
    (pct,) = build_report(read_results(files)).sections[0].systems
    assert len(pct.results) == 5
    for two in itertools.combinations(pct.results, 2):
        others = tuple(each for each in pct.results if each not in two)
        assert compare(replace(pct, results=two), replace(pct, results=others)).verdict == "not shown"


def test_the_interval_covers_a_true_difference_of_zero_at_its_level():
    random, clusters, covered = np.random.default_rng(0), [np.arange(40)], []
    for _ in range(150):
        # Three seeds a side, which differ by far more than the test pairs can explain.
        ours, theirs = random.normal(0, 1, (2, 3, 1)) + random.normal(0, 1, (2, 3, 40))
        gains = ours.mean(0) - theirs.mean(0)
        low, high = interval_with_seeds(gains.mean(), [gains], clusters, ours.mean(1), theirs.mean(1))
        covered.append(low < 0 < high)
    assert 0.92 <= np.mean(covered) < 1


def test_a_row_takes_the_users_name_whole_into_every_plot(seeds_of):
    name = "A method with a very long name, " * 5 + "the end"
    results = [*seeds_of("pct", 0.6, 0.6), *seeds_of("ft", 0.5)]
    (section,) = build_report(results, names={"ft": name, "pct-2": "Ours"}).sections
    assert [system.name for system in section.systems] == [f"{name}, K=16", "Ours, K=16"]
    for svg in filter(None, (draw(section, "svg") for draw, *_ in PLOTS.values())):
        assert name in " ".join(re.findall(r">([^<>]+)</text>", svg.decode()))
    with pytest.raises(InputError, match="unknown row to name: 'tf'"):
        build_report(results, names={"tf": "x"})
