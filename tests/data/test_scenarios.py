import pandas as pd
import pytest

from pct_tf.data.reader import read_pairs
from pct_tf.data.scenarios import load_scenario, scenario_from_table
from pct_tf.errors import InputError


def records(code, rows=range(30), ids=None):
    return [
        {
            "premise": f"{code} premise {row // 3}",
            "hypothesis": f"{code} hypothesis {row}",
            "label": (row + 1) % 3,
            "language": code,
            **({} if ids is None else {"id": ids + row}),
        }
        for row in rows
    ]


def numbers(table, group):
    return [int(text.split()[-1]) for text in table["hypothesis"][table["group"] == group]]


@pytest.fixture
def folder(write_hub, write, tmp_path):
    for code in ("en", "fr", "de"):
        write_hub(code)
    translated = pd.DataFrame(records("fr", ids=100) + records("de", ids=100))
    write(translated.to_csv(sep="\t", index=False), "xnli-translated/xnli.test.en.tsv")
    return tmp_path


def test_every_language_and_scenario_gets_the_same_sample(folder, xnli):
    transfer, translated, cross = (
        load_scenario(xnli, folder, "test", scenario, ["en", "fr", "de"], sample=7).pairs
        for scenario in ("transfer", "translate-test", "cross")
    )
    chosen = numbers(transfer, "en")
    assert len(chosen) == 7 and chosen != list(range(7))
    for table in (transfer, translated, cross):
        assert numbers(table, "fr") == numbers(table, "de") == chosen
        assert table["pair_id"].tolist()[-7:] == list(map(str, chosen))
    columns = ["premise_language", "language", "group"]
    assert translated[columns].drop_duplicates().to_numpy().tolist() == [["en", "en", "fr"], ["en", "en", "de"]]
    assert cross[columns].drop_duplicates().to_numpy().tolist() == [["en", "fr", "fr"], ["en", "de", "de"]]
    assert cross["premise"].tolist() == [f"en premise {row // 3}" for row in chosen] * 2
    assert numbers(load_scenario(xnli, folder, "test", "transfer", ["de"], sample=7).pairs, "de") == chosen
    assert (
        numbers(load_scenario(xnli, folder, "test", "transfer", ["de"], sample=7, sample_seed=1).pairs, "de") != chosen
    )


def test_own_translations_may_be_partial_and_swapped(folder, xnli, caplog):
    own = records("fr", [0, 1, 2, 4, 3, 5])
    split = load_scenario(xnli, folder, "test", "translate-test", translations=own)
    assert numbers(split.pairs, "fr") == list(range(6)) and split.rows == {"fr": 6}
    assert "pairs 4 and 5 are swapped" in caplog.text
    with pytest.raises(InputError, match="labels differ in 6 of 6"):
        load_scenario(xnli, folder, "test", "translate-test", translations=records("fr", range(1, 7)))


def test_a_row_that_one_language_lacks_shifts_no_other(folder, write_hub, xnli):
    write_hub("fr", change=lambda frame: frame.assign(hypothesis=["", *frame["hypothesis"][1:]]))
    cross = load_scenario(xnli, folder, "test", "cross", ["fr"]).pairs
    assert cross["premise"].tolist() == [f"en premise {row // 3}" for row in range(1, 30)]


def test_a_file_is_crossed_by_id(xnli, caplog):
    table = read_pairs(records("en", ids=0) + records("fr", [30, 9, 2], ids=0), xnli)
    cross = scenario_from_table(table, xnli, "cross", None, None, 0)
    assert cross[["premise", "hypothesis"]].to_numpy().tolist() == [
        ["en premise 0", "fr hypothesis 2"],
        ["en premise 3", "fr hypothesis 9"],
    ]
    assert "left out 1 row" in caplog.text


def test_running_ids_fall_back_on_order(xnli):
    table = read_pairs(records("en", ids=0) + records("fr", ids=30), xnli)
    assert numbers(scenario_from_table(table, xnli, "cross", None, None, 0), "fr") == list(range(30))


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (records("en") + records("fr", range(29)), "29 and 30 rows"),
        (records("en") + records("fr", range(1, 31)), "labels differ"),
        (records("en", ids=0) + records("fr", ids=1), "same id have different labels"),
        (records("fr"), "premises from en"),
        (records("en"), "other than en"),
    ],
)
def test_what_is_not_parallel_cannot_be_crossed(rows, cause, xnli):
    with pytest.raises(InputError, match=cause):
        scenario_from_table(read_pairs(rows, xnli), xnli, "cross", None, None, 0)


def test_transfer_on_a_file(xnli):
    parallel = read_pairs(records("en", ids=0) + records("fr", range(29, 9, -1), ids=0), xnli)
    sample = scenario_from_table(parallel, xnli, "transfer", None, 5, 0)
    assert numbers(sample, "en") == sorted(numbers(sample, "fr"))
    mixed = [{**record, "premise_language": "en"} for record in records("fr", range(4))]
    table = read_pairs(records("de") + records("fr", range(11)) + mixed, xnli)
    groups = scenario_from_table(table, xnli, "transfer", None, 5, 0)["group"]
    assert groups.value_counts().to_dict() == {"de": 5, "fr": 5, "en-fr": 4}
    assert set(scenario_from_table(table, xnli, "transfer", ["FR"], None, 0)["group"]) == {"fr", "en-fr"}
    with pytest.raises(InputError, match="no pair in it, only in de, fr, en-fr"):
        scenario_from_table(table, xnli, "transfer", ["it"], None, 0)
