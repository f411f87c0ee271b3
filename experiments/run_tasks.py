"""One recipe on many tasks: train on a few English pairs of each, and score macro-F1 in the other languages.

    python experiments/run_tasks.py TASKS                          ours and the two trivial systems
    python experiments/run_tasks.py TASKS --shots 256 --draws 1
    python experiments/run_tasks.py TASKS --traffic --draws 1      calibration and thresholds under rare labels
    python experiments/run_tasks.py TASKS --systems cosine,cross-encoder --peer-python .venv-peers/bin/python

TASKS holds a folder for each task, with train.parquet, dev.parquet and test.parquet. Their columns are premise,
hypothesis, label and language. Each score is added to a CSV file as it comes, and is never computed twice.
Cost on one CPU core, for each task and draw: `nli` takes about a minute at 16 pairs a label, and 6 at 256. At 16,
`cloze` takes 3 and `cross-encoder` 8. docs/results.md has our scores.
"""

import argparse
import functools
import itertools
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import filelock
import pandas as pd

from experiments.runner.command_line import add_shard_flag, name_list, number_list
from experiments.runner.process import in_new_process
from experiments.tasks import traffic
from experiments.tasks.systems import PEERS, SYSTEMS, Trial, answers
from pct_tf.cli.main import run_guarded
from pct_tf.data.samples import sample_rows, shuffled
from pct_tf.errors import InputError
from pct_tf.progress import notice
from pct_tf.runs.basis import digest
from pct_tf.storage import remove_folder, write_text
from pct_tf.tasks.settings import DEFAULT_MODEL, NLI_MODEL
from pct_tf.tasks.task_file import load_task, task_to_toml

# These identify a score. `data` is a digest of its training and test pairs.
KEYS = ["split", "shots", "system", "model", "task", "draw", "data"]
_COLUMNS = ["premise", "hypothesis", "label", "language"]
_TRAFFIC_LANGUAGES = 3


def read_split(task: Path, split: str) -> pd.DataFrame:
    table = pd.read_parquet(task / f"{split}.parquet")
    if missing := [name for name in _COLUMNS if name not in table]:
        raise InputError(f"{task / split}.parquet needs the columns {', '.join(_COLUMNS)}. It lacks {missing[0]}.")
    return table[_COLUMNS].astype(str)


def draw_pairs(task: Path, shots: int, draw: int) -> pd.DataFrame:
    """`shots` pairs of each label, or all of a label that has fewer."""
    table = read_split(task, "train")
    return table.iloc[shuffled(range(len(table)), draw)].groupby("label").head(shots).reset_index(drop=True)


def scored_pairs(task: Path, split: str, sample: int) -> pd.DataFrame:
    table = read_split(task, split)
    others = table[~table["language"].isin(read_split(task, "train")["language"])]
    if others.empty:
        raise InputError(f"{task / split}.parquet has no pair in a language other than those of training.")
    return sample_rows(others, sample, seed=0)


def macro_f1(truth: pd.Series, answered: pd.Series) -> float:
    true_counts, hits = truth.value_counts(), truth[truth == answered].value_counts()
    return float((2 * hits).div(true_counts.add(answered.value_counts(), fill_value=0), fill_value=0).mean())


def data_digest(train: pd.DataFrame, test: pd.DataFrame) -> str:
    return f"{pd.util.hash_pandas_object(pd.concat([train, test]), index=False).to_numpy().sum():016x}"


def read_scores(path: Path) -> pd.DataFrame:
    texts = dict.fromkeys(("model", "task", "data"), str)
    return pd.read_csv(path, dtype=texts, keep_default_na=False) if path.exists() else pd.DataFrame(columns=KEYS)


def score(arguments: argparse.Namespace, task: Path, system: str, shots: int, draw: int) -> dict[str, object]:
    train, test = draw_pairs(task, shots, draw), scored_pairs(task, arguments.split, arguments.sample)
    model = {"nli": arguments.model, "cross-encoder": arguments.model, "cloze": arguments.cloze_model}.get(system, "")
    task_file = load_task(arguments.task) if arguments.task and system == "cloze" else None
    if task_file:
        model += f"+{Path(arguments.task).stem}-{digest(task_to_toml(task_file).encode())[:6]}"
    key = (arguments.split, shots, system, Path(model).name, task.name, draw, data_digest(train, test))
    path = arguments.scores or arguments.out / "scores.csv"
    for row in read_scores(path).to_dict("records"):
        if tuple(row[name] for name in KEYS) == key:
            return row

    name = "-".join(filter(None, [task.name, system, Path(model).name, f"k{shots}", f"draw{draw}"]))
    notice(name)
    models = (arguments.model, arguments.cloze_model, arguments.peer_python, task_file)
    trial = Trial(train, test.drop(columns="label"), draw, arguments.out / name, *models)
    compute = functools.partial(answers, system, trial)
    answered = pd.Series(in_new_process(name, compute) if system in ("nli", "cloze") else compute())
    row = dict(zip(KEYS, key, strict=True)) | {
        "pairs": len(test),
        "macro_f1": round(100 * macro_f1(test["label"], answered), 2),
        "accuracy": round(100 * (test["label"] == answered).mean(), 2),
    }
    with filelock.FileLock(arguments.out / ".lock"):
        rows = pd.DataFrame([*read_scores(path).to_dict("records"), row]).sort_values(KEYS)
        write_text(path, rows.to_csv(index=False))
    if not arguments.keep_runs:
        remove_folder(trial.folder)
    return row


def score_traffic(arguments: argparse.Namespace, task: Path, shots: int, draw: int) -> pd.DataFrame:
    train, test = draw_pairs(task, shots, draw), scored_pairs(task, arguments.split, sys.maxsize)
    test = test[test["language"].isin(sorted(set(test["language"]))[:_TRAFFIC_LANGUAGES])].reset_index(drop=True)
    run = arguments.out / f"{task.name}-nli-{Path(arguments.model).name}-k{shots}-draw{draw}"
    if not (file := run.with_name(f"{run.name}-{data_digest(train, test)}.parquet")).exists():
        notice(run.name)
        in_new_process(
            run.name, functools.partial(traffic.store_probabilities, train, test, arguments.model, draw, run, file)
        )
        if not arguments.keep_runs:
            remove_folder(run)
    return pd.DataFrame(traffic.trials(pd.read_parquet(file))).assign(task=task.name, shots=shots, draw=draw)


def format_table(scores: pd.DataFrame) -> str:
    """A row for each draw, with its mean over tasks, and a row for the mean of a system's draws."""
    table = scores.pivot_table("macro_f1", ["shots", "system", "draw"], "task", sort=False).sort_index(axis=1)
    blocks = []
    for (shots, system), draws in table.assign(mean=table.mean(axis=1)).groupby(level=[0, 1], sort=False):
        blocks.append(draws)
        if len(draws) > 1:
            index = pd.MultiIndex.from_tuples([(shots, system, "mean")], names=draws.index.names)
            blocks.append(pd.DataFrame([draws.mean()], index))
    return pd.concat(blocks).to_string(float_format="{:.1f}".format)


def run(arguments: argparse.Namespace) -> None:
    found = {path.parent.name: path.parent for path in sorted(arguments.folder.glob("*/train.parquet"))}
    names = arguments.tasks.split(",") if arguments.tasks else list(found)
    if not found or not set(names) <= set(found):
        missing = next((name for name in names if name not in found), "TASK")
        raise InputError(f"there is no {arguments.folder / missing / 'train.parquet'}.")
    if not arguments.peer_python and set(arguments.systems) & set(PEERS):
        raise InputError(f"{' and '.join(PEERS)} need --peer-python, a Python that has sentence-transformers[train].")
    arguments.out.mkdir(parents=True, exist_ok=True)
    number, count = arguments.shard
    systems = ["nli"] if arguments.traffic else arguments.systems
    if not (cells := [*itertools.product(arguments.shots, systems, arguments.draws, names)][number - 1 :: count]):
        raise InputError(f"there are fewer than {number} scores to compute, so this shard has none.")
    if arguments.traffic:
        scores = pd.concat(score_traffic(arguments, found[name], shots, draw) for shots, _, draw, name in cells)
        write_text(arguments.scores or arguments.out / "traffic.csv", scores.to_csv(index=False, float_format="%.4g"))
        print(traffic.format_trials(scores))
        return
    scores = pd.DataFrame(score(arguments, found[name], system, shots, draw) for shots, system, draw, name in cells)
    print(f"Macro-F1 in percent, on {arguments.split} pairs in languages other than those of training.")
    print(format_table(scores))


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("folder", type=Path, metavar="TASKS", help="a folder of tasks")
    add("--tasks", metavar="A,B,...", help="default: all in the folder")
    add("--systems", type=name_list(SYSTEMS), default="majority,overlap,nli", help=f"some of {','.join(SYSTEMS)}")
    add("--shots", type=number_list, default="16", metavar="A,B,...", help="pairs of each label (default: 16)")
    add("--draws", type=number_list, default="1,2,3", metavar="A,B,...", help="seeds of the draws (default: 1,2,3)")
    add("--split", choices=("test", "dev"), default="test", help="choose settings on dev (default: test)")
    add("--sample", type=int, default=600, metavar="N", help="pairs scored for each task (default: 600)")
    add("--model", default=NLI_MODEL, metavar="NAME", help="what nli and cross-encoder start from")
    add("--cloze-model", default=DEFAULT_MODEL, metavar="NAME", help="what cloze starts from")
    add("--task", metavar="FILE", help="the task file of cloze, for --tasks with its labels (default: a new one)")
    add("--traffic", action="store_true", help="try calibration on three languages of each task, at several shares")
    add_shard_flag(parser)
    add("--peer-python", type=Path, metavar="PATH", help="the Python of experiments/benchmarks/requirements-peers.txt")
    add("--out", type=Path, default=Path("runs/tasks"), metavar="DIR", help="default: runs/tasks")
    add("--scores", type=Path, metavar="FILE", help="default: scores.csv, or traffic.csv, in --out")
    add("--keep-runs", action="store_true", help="keep each run, which takes 1.1 GB, after it is scored")
    return run_guarded(functools.partial(run, parser.parse_args(argv)))


if __name__ == "__main__":
    raise SystemExit(main())
