"""Claims against long documents: the search, beside cutting the document and beside word overlap.

    python experiments/run_documents.py DOCUMENTS
    python experiments/run_documents.py DOCUMENTS --hidden data    also XNLI premises hidden among 40 others

DOCUMENTS holds a folder for each set, with train.parquet, dev.parquet and test.parquet. Their columns are premise,
hypothesis, language, label (supported or unsupported), group (the document) and perhaps evidence (people's spans).
Answers are kept in --out, and are never computed twice. A pair takes one or two seconds on a CPU core, for each of the
three systems. docs/results.md has our scores.
"""

import argparse
import functools
import json
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import numpy as np
import pandas as pd

import pct_tf
from experiments.runner.command_line import name_list
from pct_tf.cli.main import run_guarded
from pct_tf.data.benchmarks import load_split
from pct_tf.data.samples import shuffled
from pct_tf.errors import InputError
from pct_tf.report.overlap import overlap_answers
from pct_tf.runs.run import Run
from pct_tf.storage import replacing, write_text
from pct_tf.tasks.settings import NLI_MODEL
from pct_tf.tasks.task_file import load_task

SYSTEMS = ("overlap", "cut", "imported", "trained")
_TEXTS = ["premise", "hypothesis", "language"]
_HIDDEN_LANGUAGES, _OTHERS = ("de", "ru", "ar", "zh", "th", "hi"), 40


def whole_documents(table: pd.DataFrame, most: int) -> pd.DataFrame:
    """Draw documents with all their pairs, up to `most` pairs."""
    sizes = table.groupby("group").size()
    sizes = sizes.iloc[shuffled(range(len(sizes)), 0)]
    return table[table["group"].isin(sizes.index[sizes.cumsum() <= most])].reset_index(drop=True)


def balanced_accuracy(truth: pd.Series, answered: pd.Series, groups: pd.Series) -> dict[str, float]:
    """Give the score in percent, with its 95% interval over documents."""
    counts = pd.DataFrame({"hit": truth & answered, "yes": truth, "refused": ~truth & ~answered, "no": ~truth})
    by_group = counts.groupby(groups).sum().to_numpy()
    draws = np.random.default_rng(0).multinomial(len(by_group), np.full(len(by_group), 1 / len(by_group)), 2000)
    hit, yes, refused, no = (np.vstack([np.ones(len(by_group)), draws]) @ by_group).T
    with np.errstate(invalid="ignore"):
        scores = 50 * (hit / yes + refused / no)
    low, high = np.nanpercentile(scores[1:], [2.5, 97.5])
    return {"pairs": len(truth), "score": scores[0], "low": low, "high": high}


def evidence_read(table: pd.DataFrame, passages: pd.Series) -> float:
    """Average, over the pairs with marked evidence, the share of the best-covered set's characters that were read."""
    shares = []
    for premise, marked, spans in zip(table["premise"], map(json.loads, table["evidence"]), passages, strict=True):
        read = np.zeros(len(premise), bool)
        for start, end in spans if len(spans) else [(0, len(premise))]:
            read[start:end] = True
        covered = [np.concatenate([read[start:end] for start, end in each]).mean() for each in marked if each]
        shares += [max(covered)] if covered else []
    return 100 * float(np.mean(shares))


def kept_answers(out: Path, name: str, run: Callable[[], Run], pairs: pd.DataFrame) -> pd.DataFrame:
    path = out / f"{name}-{pd.util.hash_pandas_object(pairs[_TEXTS], index=False).to_numpy().sum():016x}.parquet"
    if not path.exists():
        with replacing(path) as partial:
            run().predict(pairs[_TEXTS]).to_parquet(partial)
    return pd.read_parquet(path)


def score_set(arguments: argparse.Namespace, folder: Path, out: Path) -> Iterator[dict[str, object]]:
    train = pd.read_parquet(folder / "train.parquet")[[*_TEXTS, "label"]]
    test = whole_documents(pd.read_parquet(folder / f"{arguments.split}.parquet"), arguments.sample)
    model, epochs = arguments.model, arguments.epochs
    runs = {
        "cut": lambda: pct_tf.import_model(model, out=out / "cut", max_length=256, search=False),
        "imported": lambda: pct_tf.import_model(model, out=out / "imported"),
        "trained": lambda: pct_tf.train(train=train, model=model, out=out / folder.name, epochs=epochs),
    }
    for system in arguments.systems:
        row: dict[str, object] = {"set": folder.name, "system": system}
        if system == "overlap":
            answered = pd.Series(overlap_answers(train.assign(label=(train["label"] == "supported") * 1), test, 2) == 1)
        else:
            answers = kept_answers(out, f"{folder.name}-{system}", runs[system], test)
            answered = answers["label"].isin(["supported", "entailment"])
            if "evidence" in test and system != "cut":
                row["evidence_read"] = evidence_read(test, answers["passages"])
        yield row | balanced_accuracy(test["label"] == "supported", answered, test["group"])


def score_hidden(arguments: argparse.Namespace, out: Path) -> Iterator[dict[str, object]]:
    """Each language gets other pairs, half of them entailed. A pair's others come from all over the split."""
    table = load_split(load_task("xnli"), arguments.hidden, arguments.split).pairs
    by_language = {code: rows.reset_index(drop=True) for code, rows in table.groupby("language")}
    english, random, rows = by_language["en"], np.random.default_rng(0), []
    each_side = arguments.hidden_pairs // 2
    sides = [random.permutation(np.flatnonzero((english["label"] == 0) == side)) for side in (True, False)]
    for place, code in enumerate(_HIDDEN_LANGUAGES):
        own = by_language[code]
        for number in np.concatenate([side[place * each_side :][:each_side] for side in sides]):
            premise = own["premise"][number]
            pool = own["premise"][own["premise"] != premise].unique()
            others = list(random.choice(pool, min(_OTHERS, len(pool)), replace=False))
            others.insert(random.integers(len(others) + 1), premise)
            for hypothesis_in, source in (("its language", own), ("English", english)):
                pair = (source["hypothesis"][number], source["language"][number], own["label"][number], number)
                rows += [(hypothesis_in, "bare", premise, *pair), (hypothesis_in, "hidden", " ".join(others), *pair)]
    pairs = pd.DataFrame(rows, columns=["hypothesis_in", "system", *_TEXTS, "label", "group"])
    answers = kept_answers(out, "hidden", lambda: pct_tf.import_model(arguments.model, out=out / "imported"), pairs)
    for (hypothesis_in, system), own in pairs.assign(answer=answers["label"]).groupby(["hypothesis_in", "system"]):
        scores = balanced_accuracy(own["label"] == 0, own["answer"] == "entailment", own["group"])
        yield {"set": f"XNLI, hypothesis in {hypothesis_in}", "system": system, **scores}


def run(arguments: argparse.Namespace) -> None:
    found = {path.parent.name: path.parent for path in sorted(arguments.folder.glob("*/train.parquet"))}
    names = list(found) if arguments.sets is None else list(filter(None, arguments.sets.split(",")))
    if missing := [name for name in names if name not in found] or ["SET"] * (not found):
        raise InputError(f"there is no {arguments.folder / missing[0] / 'train.parquet'}.")
    out = arguments.out / f"{Path(arguments.model).name}-epochs-{arguments.epochs}"
    out.mkdir(parents=True, exist_ok=True)
    rows = [row for name in names for row in score_set(arguments, found[name], out)]
    scores = pd.DataFrame([*rows, *(score_hidden(arguments, out) if arguments.hidden else ())])
    write_text(arguments.out / f"{arguments.split}.csv", scores.to_csv(index=False, float_format="%.1f"))
    print(f"Balanced accuracy in percent on {arguments.split} pairs, with its 95% interval over documents.")
    print(scores.to_string(index=False, float_format="{:.1f}".format, na_rep=""))


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("folder", type=Path, metavar="DOCUMENTS", help="a folder of sets")
    add("--sets", metavar="A,B,...", help="default: all in the folder; give each machine its own")
    add("--systems", type=name_list(SYSTEMS), default=",".join(SYSTEMS), help="default: %(default)s")
    add("--split", choices=("test", "dev"), default="test", help="choose settings on dev (default: test)")
    add("--sample", type=int, default=600, metavar="N", help="the most pairs scored for each set (default: 600)")
    add("--model", default=NLI_MODEL, metavar="NAME", help="the NLI model")
    add("--epochs", type=int, metavar="N", help="of `trained` (default: as `pct train` chooses)")
    add(
        "--hidden",
        type=Path,
        metavar="DATA_DIR",
        help="also hide XNLI's premises, which are kept in or fetched to this",
    )
    add("--hidden-pairs", type=int, default=30, metavar="N", help="for each of six languages (default: 30)")
    add("--out", type=Path, default=Path("runs/documents"), metavar="DIR", help="default: runs/documents")
    return run_guarded(functools.partial(run, parser.parse_args(argv)))


if __name__ == "__main__":
    raise SystemExit(main())
