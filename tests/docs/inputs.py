"""Tiny models and data under the names that the docs use. A folder is taken before a hub name, so none is fetched."""

import gzip
import json
import shutil
import string
from dataclasses import replace
from unittest import mock

import pandas as pd

from pct_tf.tasks.settings import DEFAULT_MODEL, NLI_MODEL, PIECE_MODEL
from pct_tf.tasks.task_file import load_task
from tests import tiny
from tests.processes import CHECKOUT
from tests.word_vectors import made_up


def write_models(folder):
    example = load_task(CHECKOUT / "data/example/reviews.toml").prompt()

    def with_example_words(name):
        return replace(load_task(name), prompts={**load_task(name).prompts, "example": example})

    # The vocabulary also gets the example task's words, and the letters that `pct task new` falls back on.
    with mock.patch.multiple(tiny, load_task=with_example_words, SUBJECTS=[*tiny.SUBJECTS, *string.ascii_uppercase]):
        tiny.write_checkpoint(folder / DEFAULT_MODEL, layers=1)
    shutil.copytree(folder / DEFAULT_MODEL, folder / PIECE_MODEL)
    tiny.write_checkpoint(folder / NLI_MODEL, layers=1, kind="deberta-v2", labels=tiny.NLI_LABELS)
    tiny.write_checkpoint(folder / "google-bert/bert-base-multilingual-cased", layers=1, kind="bert")


def write_data(folder):
    data = tiny.write_benchmarks(folder / "data", train=24, test=21)
    shutil.copytree(
        made_up.write_data(folder / "made-up"), data, dirs_exist_ok=True, ignore=shutil.ignore_patterns("xnli")
    )
    for path in data.glob("xnli-fewshot/*/en/*,16.jsonl"):
        for shots in (64, 256):
            rows = tiny.labelled(tiny.make_pairs(3 * shots, start=1000 * ("dev" in path.name)))
            rows = rows.set_axis(["sentence1", "sentence2", "lang", "gold"], axis=1)
            rows.to_json(str(path).replace(",16.", f",{shots}."), orient="records", lines=True)
    shutil.copytree(CHECKOUT / "data/example", data / "example")
    shutil.copytree(CHECKOUT / "experiments/results", folder / "experiments/results")
    for name, code in (("english", "en"), ("french", "fr")):
        (folder / f"{name}.txt.gz").write_bytes(gzip.compress((data / f"text/made-up.{code}.txt").read_bytes()))


def write_files(folder):
    pairs, test = (tiny.labelled(tiny.make_pairs(24, start=start)) for start in (0, 100))
    pairs.to_csv(folder / "pairs.csv", index=False)
    pairs.to_excel(folder / "pairs.xlsx", index=False)
    for name in ("test.csv", "new.csv", "FILE"):
        test.to_csv(folder / name, index=False)
    test.assign(label=test["label"].str[0]).to_csv(folder / "anli.tsv", sep="\t", index=False)
    two_way = test["label"].where(test["label"] == "entailment", "not_entailment")
    test.assign(label=two_way).to_json(folder / "rte.jsonl", orient="records", lines=True)

    abroad = pd.concat(
        [tiny.labelled(tiny.make_pairs(120, labels=2, language=code, start=900)) for code in ("de", "fr")]
    )
    documents = tiny.make_pairs(24, labels=2)
    documents["premise"] += " The cook waits and waits." * 120
    documents = documents.assign(group=documents["pair_id"], evidence=json.dumps([[[0, 12]]]))
    documents["label"] = documents["label"].map({0: "supported", 1: "unsupported"})
    tables = {"TASKS/cues/train": tiny.labelled(tiny.make_pairs(520, labels=2)), "TASKS/cues/test": abroad}
    for name, table in (tables | dict.fromkeys(("DOCUMENTS/one/train", "DOCUMENTS/one/test"), documents)).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        table.to_parquet(folder / f"{name}.parquet")
