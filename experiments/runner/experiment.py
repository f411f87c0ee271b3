"""What a script does with its jobs: plan, cost, run and report them."""

import argparse
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from experiments.runner import cost, grid, sweep
from experiments.runner.runs import with_precision
from pct_tf.cli.main import run_guarded
from pct_tf.errors import InputError, unknown
from pct_tf.progress import notice
from pct_tf.report.formats import format_report, text_table
from pct_tf.report.result_types import Result
from pct_tf.report.results import write_result
from pct_tf.report.sections import build_report
from pct_tf.runs.folder import RunFolder


def run_experiment(
    arguments: argparse.Namespace, jobs: Callable[[], Sequence[grid.Job]], then: Callable[[], object] | None = None
) -> int:
    """Run the jobs, print the report of their results, and give the exit status."""

    def work() -> None:
        out, sweeps = arguments.out, sweep.swept_values(arguments)
        if sweeps and then:
            raise InputError("this script compares two fixed runs, so it takes no --sweep.")
        rows = _own_rows(jobs(), sweeps, arguments)
        planned = [job for candidates in rows.values() for each in candidates.values() for job in each]
        _check_names(arguments, planned)
        if arguments.dry_run:
            print(grid.format_plan(planned, out))
        elif sweeps:
            grid.prepare([*planned, *(sweep.on_dev(job, arguments.dev) for job in planned)], out)
        _announce_cost(planned, sweeps, arguments)
        if arguments.dry_run or not planned:
            return
        if sweeps:
            table, of_dev, results = sweep.run_sweep(rows, arguments.dev, out, arguments.drop_weights)
            print(text_table(table), end="\n\n")
        else:
            of_dev, results = [], grid.run_grid(planned, out, arguments.drop_weights)
        if arguments.results:
            keep_results([*of_dev, *results], arguments.results, arguments.languages)
        print(format_report(build_report(results, names=_names_in_report(arguments, planned, results))))
        if then:
            then()

    return run_guarded(work)


def _own_rows(
    jobs: Sequence[grid.Job], sweeps: Mapping[str, Sequence[Any]], arguments: argparse.Namespace
) -> dict[str, sweep.Candidates]:
    """This shard's jobs, by row and swept values. A sweep chooses among a whole row, so it is shared out by rows."""
    number, count = arguments.shard
    rows = sweep.candidates_by_row(jobs if sweeps else grid.share_of(jobs, number, count), sweeps)
    if sweeps and all(len(candidates) == 1 for candidates in rows.values()):
        raise InputError(f"none of these runs can vary {', '.join(sweeps)}, so there is nothing to sweep.")
    return {
        row: {words: [with_precision(job, arguments.out) for job in each] for words, each in rows[row].items()}
        for row in (list(rows)[number - 1 :: count] if sweeps else rows)
    }


def _names_of(job: grid.Job) -> list[str]:
    return [job.name, job.row, job.training.get("method", "")]


def _check_names(arguments: argparse.Namespace, jobs: Sequence[grid.Job]) -> None:
    known = dict.fromkeys(name for job in jobs for name in _names_of(job)[1:] if name)
    for row, name in arguments.name:
        if not any(row in _names_of(job) for job in jobs) or not row:
            raise unknown("row to name:", row, known)
        if not name.strip():
            raise InputError(f"the name for {row} is empty.")


def _names_in_report(
    arguments: argparse.Namespace, jobs: Sequence[grid.Job], results: Sequence[Result]
) -> dict[str, str]:
    """The user's names by run. Of a sweep, the report holds only the chosen runs."""
    given, scored = dict(arguments.name), {result["run"]["name"] for result in results}
    return {
        job.name: given[key] for job in jobs if job.name in scored for key in reversed(_names_of(job)) if key in given
    }


def _announce_cost(
    jobs: Sequence[grid.Job], sweeps: Mapping[str, Sequence[Any]], arguments: argparse.Namespace
) -> None:
    """Say what the untrained runs will cost, and refuse what cannot fit the disk."""
    try:
        works = [cost.work_of(job, arguments.out) for job in jobs if _will_train(job, arguments.out)]
    except InputError:  # the check of the plan will say what is wrong
        return
    if not works:
        return
    speed = cost.speed_for(works)
    # A sweep holds all the weights of a row until it has chosen among them.
    if sweeps:
        first_row = works[: len(arguments.seeds) * math.prod(map(len, sweeps.values()))]
        works[: len(first_row)] = [replace(work, job=replace(work.job, keep_weights=True)) for work in first_row]
    is_long = speed.is_cpu and cost.total_seconds(works, speed) > 7200
    smaller = " For a smaller run, add: --seeds 1 --max-train 2000 --epochs 1 --sample 200" if is_long else ""
    notice(cost.describe_cost(works, speed, arguments.out, arguments.drop_weights) + smaller)
    if not arguments.dry_run:
        cost.check_disk(works, speed, arguments.out, arguments.drop_weights)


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
        write_result(folder / f"{result['run']['name']}.{name}.json", result)
