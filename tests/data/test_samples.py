import hashlib

import pytest

from pct_tf.data.reader import read_pairs
from pct_tf.data.samples import hold_out, sample_rows, sample_shots
from pct_tf.data.table import pair_keys, table_hash
from pct_tf.errors import InputError


@pytest.fixture
def table(write_hub, xnli):
    return read_pairs(write_hub("en", rows=300), xnli)


def test_a_sample_is_seeded_spread_and_nested(table):
    rows = [int(text.split()[-1]) for text in sample_rows(table, 60, 1)["hypothesis"]]
    assert rows == sorted(set(rows)) and len(rows) == 60 and rows[0] < 30 and rows[-1] > 270
    assert sample_rows(table, 20, 1)["hypothesis"].isin(sample_rows(table, 60, 1)["hypothesis"]).all()
    assert not sample_rows(table, 60, 2).equals(sample_rows(table, 60, 1))
    assert sample_rows(table, 999, 1).equals(table)


def test_shots(table, xnli):
    assert sample_shots(table, xnli, 4, 1)["label"].value_counts().tolist() == [4, 4, 4]
    with pytest.raises(InputError, match="'entailment' in en, and there are 100"):
        sample_shots(table, xnli, 101, 1)


def test_hold_out_takes_a_share_of_each_label_and_whole_premises(table, xnli, caplog):
    train, dev = hold_out(table, xnli, 0.1, 1)
    assert dev["label"].value_counts().tolist() == [10, 10, 10]
    assert not set(train["premise"]) & set(dev["premise"])
    assert sorted([*train["hypothesis"], *dev["hypothesis"]]) == sorted(table["hypothesis"])
    assert "30 of 300 pairs are held out" in caplog.text
    assert dev.equals(hold_out(table, xnli, 0.1, 1)[1]) and not dev.equals(hold_out(table, xnli, 0.1, 2)[1])


@pytest.mark.parametrize("seed", range(5))
def test_a_rare_label_stays_in_train(seed, xnli):
    table = read_pairs([(f"p{row}", "h", label) for row, label in enumerate([0] * 20 + [1, 1, 2])], xnli)
    train, dev = hold_out(table, xnli, 0.5, seed)
    assert train["label"].value_counts().to_dict() == {0: 10, 1: 1, 2: 1}
    assert set(dev["label"]) == {0, 1}


def test_translations_of_a_pair_stay_together(xnli):
    records = [
        {"id": row, "premise": f"{code} {row}", "hypothesis": "h", "label": row % 3, "language": code}
        for code in ("en", "fr")
        for row in range(30)
    ]
    train, dev = hold_out(read_pairs(records, xnli), xnli, 0.2, 1)
    assert len(dev) == 12 and not set(train["pair_id"]) & set(dev["pair_id"])


def test_one_premise_cannot_be_split(table, xnli):
    with pytest.raises(InputError, match="`dev`"):
        hold_out(table.assign(premise="same"), xnli, 0.1, 1)


def test_hashes_are_fixed_by_the_text_alone(xnli):
    table = read_pairs([("ab", "é", 0), ("a", "bé", 0), (" ab", "é ", 1)], xnli)
    expected = int(hashlib.blake2b("2:ab1:é".encode(), digest_size=8).hexdigest(), 16)
    keys = pair_keys(table)
    assert keys.dtype == "uint64" and keys[0] == keys[2] == expected != keys[1]
    assert table_hash(table[:1]) == hashlib.sha256("2:ab1:é1:02:en2:en".encode()).hexdigest()
    assert table_hash(table) == table_hash(table.astype(object)) != table_hash(table[::-1])
