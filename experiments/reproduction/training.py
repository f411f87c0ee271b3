"""Carry out a plan within its time. After each run the rest is planned anew, from how long the runs really took."""

import argparse
import functools
import math
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from pathlib import Path

from experiments.reproduction.evidence import FIGURE, FIGURE_RECORD, FIGURE_VERSION, Evidence, read_evidence
from experiments.reproduction.plan import Plan, plan_table
from experiments.runner import cost, grid, process
from pct_tf.cli.plot import plot
from pct_tf.errors import InputError, Unavailable
from pct_tf.progress import duration, notice
from pct_tf.report.formats import text_table
from pct_tf.runs.folder import RunFolder
from pct_tf.runs.mask_states import PAIRS_A_LANGUAGE
from pct_tf.runs.summary import run_summary
from pct_tf.storage import write_json

# As shares of --hours: how far a run that was expected to fit may overrun, and the least that is worth using.
_GRACE, _WORTH_USING = 0.1, 0.15


class Reproduction:
    def __init__(self, plan: Plan, evidence: Evidence, started: float) -> None:
        self.plan, self.out, self.evidence = plan, plan.out, evidence
        self._budget = 3600 * (plan.arguments.hours or math.inf)
        self._end = started + self._budget
        # The jobs whose data or model cannot be had, and those that this call has already taken up.
        self._unavailable: dict[str, Unavailable] = {}
        self._tried: set[str] = set()
        self._step_keys: dict[str, str | None] = {}
        self._works = self._works_left()
        self._speed = cost.speed_for(list(self._works.values()))
        # The finished runs' times. An estimate counts as three minutes of them, so that one short run cannot rule.
        self._estimated = self._taken = 180.0

    def describe(self) -> str:
        if not (works := self._chosen()):
            return "Nothing is left to train."
        summary = cost.describe_cost(works, self._speed, self.out, drop_weights=True)
        if works[0].seconds(self._speed) > self._budget:
            summary += " That is more than --hours, so it stops at a checkpoint, and the same command resumes it."
        if others := [work for work in self._works.values() if work not in works]:
            summary += f" The other {len(others)} would take {duration(cost.total_seconds(others, self._speed))}."
        if sample := self.plan.arguments.sample:
            summary += f" Runs are tested on {sample:,} pairs a language."
        return f"{text_table(plan_table(works, self._speed, self.out))}\n\n{summary}"

    def run(self, after_each: Callable[[Evidence], object]) -> None:
        """Train until all is done or the time is up. `after_each` gets the results so far."""
        cost.check_disk(self._chosen(), self._speed, self.out, drop_weights=True)
        try:
            self._tidy()
            while works := self._next_group():
                self._train(works)
                self._tidy()
                after_each(self.evidence)
        except process.OutOfTime:
            notice("the time is up. The same command goes on from here.")
            self.evidence = read_evidence(self.out)

    def _works_left(self) -> dict[str, cost.Work]:
        left, skipped = self.plan.left(self.evidence), self._tried | self._unavailable.keys()
        return {name: cost.work_of(job, self.out) for name, job in left.items() if name not in skipped}

    def _seconds(self, work: cost.Work) -> float:
        return work.seconds(self._speed) * self._taken / self._estimated

    def _chosen(self) -> list[cost.Work]:
        """The runs that fit the time left. If none does, and much is left, the one that will be needed first."""
        seconds, left = {name: self._seconds(work) for name, work in self._works.items()}, self._end - time.monotonic()
        names = self.plan.order(seconds, left, set(self._unavailable))
        if not names and (left > _WORTH_USING * self._budget or not self._tried):
            begun = [name for name in seconds if RunFolder(self.out / name).state() == "training"]
            names = (begun or self.plan.order(seconds, math.inf, set(self._unavailable)))[:1]
        return [self._works[name] for name in names]

    def _next_group(self) -> list[cost.Work]:
        """The next run and, on an accelerator, the planned ones that share its compiled step."""
        while unfetched := [work.job for work in self._chosen() if work.job.name not in self._step_keys]:
            self._fetch(unfetched)
        if self._unavailable and not (self._step_keys or self.evidence.results):
            raise next(iter(self._unavailable.values()))
        if not (works := self._chosen()) or time.monotonic() > self._end:
            return []
        cost.check_disk(works, self._speed, self.out, drop_weights=True)
        key = self._step_keys[works[0].job.name] if grid.shares_steps(works[0].job) else None
        return [work for work in works if self._step_keys[work.job.name] == key] if key else works[:1]

    def _fetch(self, jobs: Sequence[grid.Job]) -> None:
        """A model or a data set that cannot be downloaded leaves out only the runs that need it."""
        notice(f"fetching and checking the data and models of {len(jobs)} run{'s' * (len(jobs) > 1)}.")
        by_inputs: dict[str, list[grid.Job]] = {}
        for job in jobs:
            inputs = [job.training.get(key) for key in ("task", "model", "shots", "train_languages")]
            by_inputs.setdefault(repr(inputs), []).append(job)
        for alike in by_inputs.values():
            try:
                states = grid.prepare(alike, self.out)
            except Unavailable as error:
                self._unavailable |= {job.name: error for job in alike}
                notice(f"{error} So these are left out: {', '.join(dict.fromkeys(job.row for job in alike))}.")
            else:
                self._step_keys |= {job.name: key for job, (_, key) in zip(alike, states, strict=True)}
        self._works = {name: work for name, work in self._works.items() if name not in self._unavailable}

    def _train(self, works: Sequence[cost.Work]) -> None:
        jobs, start, expected = [work.job for work in works], time.monotonic(), sum(map(self._seconds, works))
        grace = _GRACE * self._budget if start + expected <= self._end else 0
        self._tried |= {job.name for job in jobs}
        self.plan.begin(jobs)
        with process.stopping_at(self._end + grace if self._end < math.inf else None):
            grid.run_grid(jobs, self.out, drop_weights=True)
        taken, estimated = time.monotonic() - start, cost.total_seconds(works, self._speed)
        notice(f"that took {duration(taken)}, where the plan said {duration(estimated)}.")
        self._taken, self._estimated = self._taken + taken, self._estimated + estimated
        self.evidence = read_evidence(self.out)
        self._works = self._works_left()

    def _tidy(self) -> None:
        """Draw Figure 3 once its runs are there, and drop the weights that nothing needs any more."""
        plan, runs = self.plan, [self.out / name for name in self.plan.undrawn_runs()]
        if runs and all(RunFolder(run).state() == "trained" for run in runs):
            try:
                process.in_new_process("Figure 3", functools.partial(_draw, runs, self.out, plan.arguments))
            except InputError as error:
                notice(f"Figure 3 is not drawn yet, and its runs keep their weights: {error}")
            self.evidence = read_evidence(self.out)
        for name in plan.begun_here() & plan.jobs.keys() - set(plan.undrawn_runs()):
            if RunFolder(self.out / name).model.exists() and (scores := plan.scores_of(name, self.evidence)):
                grid.drop_scored_weights(self.out / name, scores)


def _draw(runs: Sequence[Path], out: Path, arguments: argparse.Namespace) -> None:
    sample = min(arguments.sample or PAIRS_A_LANGUAGE, PAIRS_A_LANGUAGE)
    with redirect_stdout(sys.stderr):
        panels = plot(runs, out / FIGURE, arguments.data_dir, sample, arguments.strategy or "auto")
    summaries = [run_summary(RunFolder(run)) for run in runs]
    write_json(out / FIGURE_RECORD, {"format_version": FIGURE_VERSION, "runs": summaries, "panels": panels})
