import numpy as np
import pytest

from pct_tf.analysis import published_rows
from pct_tf.errors import InputError
from pct_tf.report.statistics import paired_t_test


def cells(table, name):
    (row,) = [row for row in published_rows("qi", table) if row.name == name]
    return list(row.accuracy.values())


def test_rows_give_their_printed_means_unless_marked():
    rows = [row for row in published_rows("qi") if row.average is not None]
    assert {row.table for row in rows} == set("123456789")
    for row in rows:
        # Cells and mean are each rounded to a tenth.
        differs = abs(np.mean(list(row.accuracy.values())) - row.average) > 0.1
        assert differs == row.mean_differs, (row.source, row.name)
    assert sum(row.mean_differs for row in rows) == 2


@pytest.mark.parametrize(("table", "printed"), [(1, "1.7e-06"), (2, "3.2e-03")])
def test_the_t_test_gives_the_papers_p_values(table, printed):
    assert f"{paired_t_test(cells(table, 'PCT, XLM-R base'), cells(table, 'XLM-R base')):.1e}" == printed


def test_the_ablations_p_values_come_near_the_papers():
    whole, *ablations = published_rows("qi", 5)
    for row in ablations:
        p = paired_t_test(list(whole.accuracy.values()), list(row.accuracy.values()))
        assert 1 / 3 < p / row.p_value < 3, row.name


def test_the_appendix_agrees_with_the_main_tables():
    assert cells(7, "PCT, XLM-R base") == cells(1, "PCT, XLM-R base")
    for main, appendix in ((2, 8), (3, 9)):
        for row in published_rows("qi", appendix):
            assert cells(appendix, row.name) == pytest.approx(cells(main, row.name), abs=0.11)


def test_dallis_figures_by_label_average_to_about_his_accuracies():
    rows = [row for row in published_rows("dalli") if row.method == "bilstm" and row.dataset == "xnli"]
    totals = [row for row in rows if row.label is None]
    assert len(totals) == 3
    for total in totals:
        by_label = [row for row in rows if row.label and row.scenario == total.scenario]
        for language, accuracy in total.accuracy.items():
            assert np.mean([row.accuracy[language] for row in by_label]) == pytest.approx(accuracy, abs=2.1)


def test_tables_are_found_by_number_and_unknown_ones_refused():
    assert {row.method: row.accuracy["fr"] for row in published_rows("dalli", 4.2)} == {
        "procrustes": 78.3,
        "rcsls": 84.2,
    }
    with pytest.raises(InputError, match="Choose from: 1, 2"):
        published_rows("qi", 10)
    with pytest.raises(InputError, match="unknown paper"):
        published_rows("zhao", 1)
