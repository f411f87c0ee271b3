"""The command line that the experiment scripts share."""

import argparse
import functools
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from experiments.runner import grid, process
from experiments.runner.cost import cpu_warning
from pct_tf import analysis
from pct_tf.analysis.record import Result
from pct_tf.cli.main import run_guarded
from pct_tf.cli.options import add_field_flags, given_fields
from pct_tf.errors import InputError
from pct_tf.progress import notice
from pct_tf.report import build_report, format_report
from pct_tf.run.folder import RunFolder
from pct_tf.run.own_method import find_method
from pct_tf.settings.method import TRANSFORMER_METHODS
from pct_tf.settings.settings import Execution, Settings
from pct_tf.tasks import load_task

# The grid decides these, or they belong to the word-vector models.
_NOT_FLAGS = ("seed", "shots", "method", "continue_from", "corpus", "scenario", "vectors", "hidden_size")


def number_list(text: str) -> list[int]:
    try:
        return list(dict.fromkeys(int(item) for item in text.split(",")))
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected whole numbers such as 1,2,3, not {text!r}") from None


def name_list(choices: Sequence[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        names = list(dict.fromkeys(name.strip() for name in text.split(",")))
        if not set(names) <= set(choices):
            raise argparse.ArgumentTypeError(f"expected some of {','.join(choices)}, not {text!r}")
        return names

    return parse


def shard(text: str) -> tuple[int, int]:
    if not (found := re.fullmatch(r"(\d+)/(\d+)", text)) or not 1 <= int(found[1]) <= int(found[2]):
        raise argparse.ArgumentTypeError(f"expected I/N with I from 1 to N, such as 2/3, not {text!r}")
    return int(found[1]), int(found[2])


def add_shard_flag(parser: argparse.ArgumentParser) -> None:
    meaning = "do only the I-th of N shares of the runs, for N machines that get the same other flags"
    parser.add_argument("--shard", type=shard, default=(1, 1), metavar="I/N", help=meaning)


def add_method_flag(parser: argparse.ArgumentParser, default: Sequence[str]) -> None:
    def parse(text: str) -> list[str]:
        names = dict.fromkeys(name.strip() for name in text.split(","))
        return [name if ":" in name else name_list(TRANSFORMER_METHODS)(name)[0] for name in names]

    choices = f"some of {', '.join(TRANSFORMER_METHODS)}, or MODULE:NAME of your own Method"
    parser.add_argument("--method", type=parse, default=list(default), help=f"{choices} (default: {','.join(default)})")


def named_methods(arguments: argparse.Namespace) -> dict[str, str]:
    """Each value of --method by its method's name. A user's module loads TensorFlow, so it is imported elsewhere."""
    methods: dict[str, str] = {}
    for method in arguments.method:
        look_up = functools.partial(_method_name, method)
        name = process.in_new_process(method, look_up) if ":" in method else method
        if methods.setdefault(name, method) != method:
            raise InputError(f"{methods[name]} and {method} are both named {name!r}. Give each a name of its own.")
    return methods


def _method_name(method: str) -> str:
    return find_method(method, "cpu").name


def experiment_parser(description: str | None, name: str, seeds: str = "1,2,3,4,5") -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--out", type=Path, default=Path("runs", name), metavar="DIR", help=f"default: runs/{name}")
    parser.add_argument(
        "--data-dir", default="data", metavar="DIR", help="where data is kept or fetched to (default: data)"
    )
    parser.add_argument("--task", default="xnli", metavar="TASK", help="xnli, pawsx or a task file (default: xnli)")
    parser.add_argument("--train", metavar="FILE", help="train on these pairs, in place of the task's benchmark")
    parser.add_argument("--test", metavar="FILE", help="score these pairs, in place of the task's benchmark")
    add_shard_flag(parser)
    parser.add_argument("--seeds", type=number_list, default=seeds, metavar="A,B,...", help=f"default: {seeds}")
    parser.add_argument(
        "--split", choices=("test", "dev"), default="test", help="choose settings on dev (default: test)"
    )
    parser.add_argument("--sample", type=int, metavar="N", help="test on N pairs a language (default: all)")
    parser.add_argument("--languages", metavar="A,B,...", help="test on these languages (default: all)")
    parser.add_argument("--dry-run", action="store_true", help="list the runs and their state, and stop")
    parser.add_argument("--drop-weights", action="store_true", help="delete each run's weights once it is scored")
    parser.add_argument(
        "--spare-seeds", type=number_list, default=[], metavar="A,B,...", help="--drop-weights spares these seeds"
    )
    parser.add_argument("--results", type=Path, metavar="DIR", help="also write each small result file here")
    add_field_flags(
        parser.add_argument_group("settings", "Each overrides the recipe in every run."), Settings, skip=_NOT_FLAGS
    )
    add_field_flags(parser.add_argument_group("execution"), Execution)
    return parser


def task_name(arguments: argparse.Namespace) -> str:
    return Path(arguments.task).stem


def seeded_jobs(
    arguments: argparse.Namespace,
    name: str,
    evaluations: Sequence[Mapping[str, Any]] = ({},),
    keep_weights: bool = False,
    **training: Any,
) -> list[grid.Job]:
    """A job for each seed. `training` holds the arguments of `pct_tf.train` that define this row of a table."""
    if not (load_task(arguments.task).benchmark or (arguments.train and arguments.test)):
        raise InputError(
            f"the task {arguments.task} has no benchmark. Give its pairs with --train FILE and --test FILE."
        )
    flags = {key: value for key, value in given_fields(arguments).items() if key not in _NOT_FLAGS}
    benchmark = {"data_dir": arguments.data_dir}
    test = {"test": arguments.test} if arguments.test else dict(benchmark)
    test |= {"sample": arguments.sample, "languages": arguments.languages}
    test |= {"split": "dev"} if arguments.split == "dev" else {}
    if (task := task_name(arguments)) != "xnli" and not name.startswith(f"{task}-"):
        name = f"{task}-{name}"
    if arguments.train:
        name += f"-{Path(arguments.train).stem}"
        # A file's default preset depends on the method, and a table needs one for all.
        training["preset"] = training.get("preset") or "paper-fullshot"
    # A smaller trial gets a folder of its own, so it never stands in the way of the full run.
    if "model" in flags:
        name += f"-{Path(flags['model']).name}"
    if "max_train" in flags:
        name += f"-train{flags['max_train']}"
    options = {
        "task": arguments.task,
        **({"train": arguments.train} if arguments.train else benchmark),
        **flags,
        **training,
    }
    return [
        grid.Job(
            f"{name}-seed{seed}",
            {**options, "seed": seed},
            [{**test, **each} for each in evaluations],
            keep_weights or seed in arguments.spare_seeds,
        )
        for seed in arguments.seeds
    ]


def run_experiment(
    arguments: argparse.Namespace, jobs: Callable[[], Sequence[grid.Job]], then: Callable[[], object] | None = None
) -> int:
    """Run the jobs, print the report of their results, and give the exit status."""

    def work() -> None:
        planned = grid.share_of(jobs(), *arguments.shard)
        if arguments.dry_run:
            print(grid.format_plan(planned, arguments.out))
        if warning := cpu_warning([job for job in planned if _will_train(job, arguments.out)]):
            notice(warning)
        if arguments.dry_run or not planned:
            return
        results = grid.run_grid(planned, arguments.out, arguments.drop_weights)
        if arguments.results:
            keep_results(results, arguments.results, arguments.languages)
        print(format_report(build_report(results)))
        if then:
            then()

    return run_guarded(work)


def _will_train(job: grid.Job, out: Path) -> bool:
    state = RunFolder(out / job.name).state()
    return state in ("new", "training") or (state == "no weights" and job.keep_weights)


def keep_results(results: Sequence[Result], folder: Path, languages: str | None = None) -> None:
    """`languages` is the subset that was asked for, whose results must not replace those of all languages."""
    folder.mkdir(parents=True, exist_ok=True)
    for result in results:
        test = result["test"]
        asked = [test[key] for key in ("source", "split", "scenario", "templates", "answers", "sample")]
        name = "-".join(str(word) for word in [*asked, languages, test["calibrated"] and "calibrated"] if word)
        analysis.write_result(folder / f"{result['run']['name']}.{name}.json", result)
