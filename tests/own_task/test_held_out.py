"""The closing score is of pairs that the model has seen nothing of."""

import string

import numpy as np
import pandas as pd
import pytest

import pct_tf
from pct_tf.data.groups import premise_groups
from pct_tf.data.reader import read_pairs
from pct_tf.data.samples import hold_out, split_folds
from pct_tf.data.table import table_hash
from pct_tf.data.training_data import Known, from_tables
from pct_tf.tasks.settings import Settings
from tests import tiny


def noise(count, seed=0):
    random = np.random.default_rng(seed)
    words = ["".join(random.choice(list(string.ascii_lowercase), 5)) for _ in range(16 * count)]
    texts = [" ".join(words[start : start + 8]) for start in range(0, len(words), 8)]
    labels = random.permutation(["entailment", "neutral", "contradiction"] * (count // 3))
    return pd.DataFrame({"premise": texts[::2], "hypothesis": texts[1::2], "label": labels})


ORIGINALS = noise(60)
COPIES = {
    "swapped": ORIGINALS.rename(columns={"premise": "hypothesis", "hypothesis": "premise"}),
    "edited": ORIGINALS.assign(
        premise="Well, " + ORIGINALS["premise"].str.upper(), hypothesis=ORIGINALS["hypothesis"].str[:-3]
    ),
    "one text": ORIGINALS.assign(premise=noise(60, seed=1)["premise"]),
}


@pytest.mark.parametrize("kind", COPIES)
def test_copies_stay_on_one_side(kind, xnli):
    table = read_pairs(pd.concat([ORIGINALS, COPIES[kind]]), xnli).assign(number=[*range(60)] * 2)
    folds = split_folds(table, 10, seed=1)
    assert len(set(folds)) == 10 and folds[:60].tolist() == folds[60:].tolist()
    train, dev = hold_out(table, xnli, 0.2, seed=1)
    assert len(dev) == 24 and not set(train["number"]) & set(dev["number"])


def test_a_few_fixed_hypotheses_do_not_make_one_group(xnli):
    table = read_pairs(ORIGINALS.assign(hypothesis=["It is sport.", "It is news."] * 30), xnli)
    assert len(set(split_folds(table, 10, seed=1))) == 10


def test_a_run_that_was_split_by_premise_alone_keeps_its_split(xnli):
    table, settings = read_pairs(pd.concat([ORIGINALS, COPIES["swapped"]]), xnli), Settings(keep="best")
    earlier = table_hash(hold_out(table, xnli, 0.2, 1, groups=premise_groups(table))[0])
    assert from_tables(xnli, settings, table, None).record["train_hash"] != earlier
    assert from_tables(xnli, settings, table, None, Known(train_hash=earlier)).record["train_hash"] == earlier


def test_a_continued_run_scores_only_new_pairs(tiny_nli, tmp_path):
    first, new = pct_tf.train(train=ORIGINALS, model=tiny_nli, out=tmp_path / "first"), noise(30, seed=2)
    rows = pd.concat([ORIGINALS[:30], COPIES["swapped"][30:45], new])
    assert pct_tf.train(train=rows, continue_from=first.path, out=tmp_path / "more").validation["pairs"] == 30
    assert pct_tf.train(train=ORIGINALS[:30], continue_from=first.path, out=tmp_path / "same").validation is None
    held = pct_tf.train(train=rows, continue_from=first.path, dev_share=0.2, out=tmp_path / "held").validation
    assert (held["kind"], held["pairs"]) == ("held out", 15)


def test_training_names_a_pair_whose_label_goes_against_the_others(tiny_nli, tmp_path, caplog):
    rows = tiny.labelled(tiny.make_pairs(150))
    rows.loc[30, "label"] = "neutral"
    pct_tf.train(train=rows, model=tiny_nli, out=tmp_path / "run")
    assert f"{rows['premise'][30]!r} / {rows['hypothesis'][30]!r}: 'neutral', and more like 'entailment'" in caplog.text
