"""The jobs behind a set of claims, what is left of them in a folder, and what that will cost."""

import argparse
import json
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from experiments.reproduction.claims import Claim, Experiment
from experiments.reproduction.evidence import FIGURE_RECORD, Evidence, is_of
from experiments.reproduction.schedule import choose_runs
from experiments.reproduction.verdicts import LEAST_SEEDS
from experiments.runner import cost
from experiments.runner.grid import Job
from experiments.runner.runs import seeded_jobs, with_precision
from pct_tf.progress import duration
from pct_tf.report.result_types import Result
from pct_tf.report.tables import TextTable
from pct_tf.runs.folder import RunFolder
from pct_tf.storage import write_text
from pct_tf.tasks.settings import DEFAULT_MODEL
from pct_tf.training.detection import device_kind

# A CPU takes longer to score the whole test set than to train a few-shot run. With this many, a score can hold.
SAMPLE_ON_A_CPU = 600
# Lists the runs that this script began. It deletes the weights of no other.
_LEDGER = ".reproduced-runs.json"


class Plan:
    def __init__(self, arguments: argparse.Namespace, claims: Sequence[Claim], known: Sequence[Claim]) -> None:
        """`claims` are those to settle. A run is scored for all `known` ones, since its weights are then dropped."""
        self.arguments, self.out = arguments, Path(arguments.out)
        self.jobs: dict[str, Job] = {}
        self._experiments: dict[str, list[Experiment]] = {}
        self.needs: list[list[str]] = []
        # The runs of Figure 3, DP first, if it is asked for.
        self.figure_runs: list[str] = []
        for claim in filter(self._can_run, claims):
            by_experiment = [self._jobs_of(experiment) for experiment in claim.experiments]
            self.needs.append([job.name for jobs in by_experiment for job in jobs[: LEAST_SEEDS[claim.rule]]])
            if claim.rule == "mixes":
                self.figure_runs = self.needs[-1][::-1]
                by_experiment = [jobs[:1] for jobs in by_experiment]
            self.jobs |= {job.name: replace(job, evaluations=[]) for jobs in by_experiment for job in jobs}
        for experiment in (each for claim in filter(self._can_run, known) for each in claim.experiments):
            for job in self._jobs_of(experiment):
                if (own := self.jobs.get(job.name)) and job.evaluations[0] not in own.evaluations:
                    self.jobs[job.name] = replace(own, evaluations=[*own.evaluations, *job.evaluations])
                    self._experiments.setdefault(job.name, []).append(experiment)

    def left(self, evidence: Evidence) -> dict[str, Job]:
        """The jobs that lack a score or, while Figure 3 is not drawn, the weights that it needs."""
        ours, undrawn, jobs = self.begun_here(), self.undrawn_runs(), {}
        for name, job in self.jobs.items():
            state, for_figure = RunFolder(self.out / name).state(), name in undrawn
            if self.scores_of(name, evidence) is None or (for_figure and state != "trained"):
                is_theirs = name not in ours and state in ("training", "trained")
                job = replace(job, keep_weights=for_figure or is_theirs)
                jobs[name] = with_precision(job, self.out, self.arguments.precision)
        return jobs

    def scores_of(self, name: str, evidence: Evidence) -> list[Result] | None:
        """Find a result for each of a job's evaluations. None if one is missing."""
        sample = self.arguments.sample
        own = [each for each in evidence.results if (each["run"]["name"], each["test"]["sample"]) == (name, sample)]
        found = [[each for each in own if is_of(experiment, each)] for experiment in self._experiments[name]]
        return [results[0] for results in found] if all(found) else None

    def undrawn_runs(self) -> list[str]:
        with suppress(OSError, ValueError, LookupError):
            if [run["name"] for run in json.loads((self.out / FIGURE_RECORD).read_bytes())["runs"]] == self.figure_runs:
                return []
        return self.figure_runs

    def order(self, seconds: dict[str, float], budget: float, unavailable: set[str]) -> list[str]:
        places = {name: self.arguments.seeds.index(self.jobs[name].training["seed"]) for name in seconds}
        return choose_runs([runs for runs in self.needs if unavailable.isdisjoint(runs)], seconds, places, budget)

    def begun_here(self) -> set[str]:
        with suppress(OSError, ValueError):
            return set(json.loads((self.out / _LEDGER).read_bytes()))
        return set()

    def begin(self, jobs: Sequence[Job]) -> None:
        new = {job.name for job in jobs if RunFolder(self.out / job.name).state() in ("new", "no weights")}
        self.out.mkdir(parents=True, exist_ok=True)
        write_text(self.out / _LEDGER, json.dumps(sorted(self.begun_here() | new)))

    def _can_run(self, claim: Claim) -> bool:
        """With another model in the place of XLM-R base, the large models are left out."""
        model = self.arguments.model
        return all(each.row and (model == DEFAULT_MODEL or each.model == model) for each in claim.experiments)

    def _jobs_of(self, experiment: Experiment) -> list[Job]:
        row, theirs = experiment.row, experiment.published
        assert row is not None
        flags: dict[str, object] = {
            **dict.fromkeys(("train", "test", "languages", "precision")),
            "task": theirs.dataset,
            "split": "test",
            "spare_seeds": [],
            "model": None if experiment.model == DEFAULT_MODEL else experiment.model,
            "max_train": None if theirs.shots else self.arguments.max_train,
        }
        return seeded_jobs(argparse.Namespace(**vars(self.arguments) | flags), row)


def default_sample(arguments: argparse.Namespace, evidence: Evidence) -> int | None:
    """A folder keeps the test sample that it began with, since only scores on the same pairs can be compared."""
    if samples := Counter(each["test"].get("sample") for each in evidence.results):
        return samples.most_common(1)[0][0]
    return SAMPLE_ON_A_CPU if arguments.hours and device_kind(arguments.strategy or "auto") == "cpu" else None


def plan_table(works: Sequence[cost.Work], speed: cost.Speed, out: Path) -> TextTable:
    states = {"training": "to resume", "no weights": "to train again", "trained": "to score"}
    rows = [
        [
            work.job.name,
            states.get(RunFolder(out / work.job.name).state(), "new"),
            work.settings.precision,
            duration(work.seconds(speed)),
            cost.size(max(work.training_bytes(speed), work.kept_bytes(drop_weights=True))),
            cost.size(work.kept_bytes(drop_weights=True)),
        ]
        for work in works
    ]
    return TextTable("The plan", ["run", "state", "precision", "time", "disk at most", "disk after"], rows, 3)
