"""A list of runs to train and score, which can be stopped at any time."""

import functools
import itertools
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from experiments.runner import inputs, process
from pct_tf.backbone.pretrained import read_config
from pct_tf.errors import InputError
from pct_tf.progress import muted_notices, notice
from pct_tf.report.result_types import Result
from pct_tf.runs.basis import read_current_results
from pct_tf.runs.families import checkpoint_of
from pct_tf.runs.folder import MissingWeights, RunFolder
from pct_tf.runs.plan import RunPlan, make_plan
from pct_tf.runs.run import load
from pct_tf.runs.train import train
from pct_tf.storage import remove_folder
from pct_tf.tasks.presets import default_preset
from pct_tf.tasks.settings import Settings, field_names
from pct_tf.tasks.task_file import load_task
from pct_tf.training.detection import device_kind
from pct_tf.training.strategy import start_devices

# Layers, width and vocabulary of the paper's models. Any other model's are read from its config.json.
_SIZES = {"FacebookAI/xlm-roberta-base": (12, 768, 250_002)}
_SIZES |= dict.fromkeys(("FacebookAI/xlm-roberta-large", "microsoft/infoxlm-large"), (24, 1024, 250_002))
_UNTRAINED = ("new", "to resume")


@functools.cache
def model_size(model: str) -> tuple[int, int, int]:
    if model in _SIZES:
        return _SIZES[model]
    config = read_config(checkpoint_of(model))
    return config["num_hidden_layers"], config["hidden_size"], config["vocab_size"]


@dataclass(frozen=True)
class Job:
    """One run: its folder's name, the arguments of `pct_tf.train`, and those of each call to its `evaluate`."""

    name: str
    training: Mapping[str, Any]
    evaluations: Sequence[Mapping[str, Any]]
    # A later step needs this run's weights, so they are never dropped, and are trained again if they were.
    keep_weights: bool = False

    @property
    def row(self) -> str:
        """The name that it shares with its other seeds."""
        return self.name.rpartition("-seed")[0]

    def plan(self, out: Path) -> RunPlan:
        with muted_notices():
            return make_plan(out=out / self.name, **self.training)

    def overrides(self) -> dict[str, Any]:
        """The settings among its arguments. PCT stands in for a user's method, which is not imported here."""
        given = {
            key: value for key, value in self.training.items() if key in field_names(Settings) and value is not None
        }
        return given | ({"method": "pct"} if ":" in given.get("method", "") else {})

    def preset(self) -> str:
        """The preset that it names, or else the one that a new run would get."""
        task = load_task(self.training["task"])
        return self.training.get("preset") or default_preset(task, self.overrides(), None, lambda m: model_size(m)[0])


def share_of(jobs: Sequence[Job], number: int, count: int) -> list[Job]:
    """Deal the jobs to `count` machines, and give those of machine `number`. A job stays with the one it continues."""
    machines: dict[str, int] = {}
    turns = itertools.cycle(range(1, count + 1))
    for job in jobs:
        earlier = Path(job.training.get("continue_from", "")).name
        machines[job.name] = machines.get(earlier) or next(turns)
    own = [job for job in jobs if machines[job.name] == number]
    if count > 1:
        notice(
            f"shard {number}/{count} has {len(own)} of the {len(jobs)} runs. `pct report` takes all shards' folders."
        )
    return own


def state(job: Job, out: Path, check_pairs: bool = False) -> str:
    """The state of the job's folder. A folder that holds another run raises the error that training would."""
    folder = RunFolder(out / job.name)
    if folder.state() == "new":
        return "new"
    plan = job.plan(out)
    with muted_notices():
        plan.check_same_run(plan.load_data() if check_pairs else None)
    return {"training": "to resume", "no weights": "trained, without its weights"}.get(plan.state, plan.state)


def survey(jobs: Sequence[Job], out: Path, dry_run: bool) -> list[str]:
    """Each job's state. A real call refuses here, before any training; a dry run lists each refusal."""
    states = []
    for job in jobs:
        # A dry run downloads nothing, so it compares the pairs only where there is a data folder.
        has_data = "data_dir" not in job.training or any(Path(job.training["data_dir"]).glob("*"))
        try:
            states.append(state(job, out, check_pairs=dry_run and has_data))
        except InputError as error:
            if not dry_run:
                raise
            states.append(f"refused: {error}")
    return states


def format_plan(jobs: Sequence[Job], out: Path) -> str:
    def words(options: Mapping[str, Any]) -> str:
        shown = {name: value for name, value in options.items() if value is not None and name != "data_dir"}
        return " ".join(f"{name}={'(table)' if hasattr(value, 'columns') else value}" for name, value in shown.items())

    lines = []
    for job, found in zip(jobs, survey(jobs, out, dry_run=True), strict=True):
        training = dict(job.training)
        if found == "new" and "continue_from" not in training:
            with suppress(InputError):  # the model's size may not be known without a network
                training["preset"] = job.preset()
        lines += [f"{out / job.name} ({found})", f"  train: {words(training)}"]
        lines += [f"  evaluate: {words(options) or 'the whole test set'}" for options in job.evaluations]
    return "\n".join(lines)


def prepare(jobs: Sequence[Job], out: Path) -> list[tuple[str, str | None]]:
    """Check every job and fetch all that it reads. Gives each one's state and, if it will train, its `step_key`."""
    # In another process, since a user's method loads TensorFlow.
    return process.in_new_process("the plan", functools.partial(_prepare, jobs, out))


def _prepare(jobs: Sequence[Job], out: Path) -> list[tuple[str, str | None]]:
    states = dict(zip((job.name for job in jobs), survey(jobs, out, dry_run=False), strict=True))
    # A job that continues another can be planned only once that one is trained.
    plans = {
        job.name: job.plan(out)
        for job in jobs
        if states[job.name] in _UNTRAINED and "continue_from" not in job.training
    }
    inputs.fetch_test_pairs([(job.training["task"], each) for job in jobs for each in job.evaluations])
    inputs.fetch_training_inputs(list(plans.values()))
    return [(states[job.name], plans[job.name].step_key if job.name in plans else None) for job in jobs]


def shares_steps(job: Job) -> bool:
    """A CPU compiles next to nothing, and has each run in a process of its own, which gives all its memory back."""
    strategy = job.training.get("strategy", "auto")
    return strategy != "multi-worker" and device_kind(strategy) != "cpu"


def run_grid(jobs: Sequence[Job], out: Path, drop_weights: bool = False) -> list[Result]:
    """Every evaluation's result, in order. Finished work is read back, and a broken run is resumed."""
    shares, groups = bool(jobs) and shares_steps(jobs[0]), dict[str, list[tuple[Job, str]]]()
    for job, (found, step_key) in zip(jobs, prepare(jobs, out), strict=True):
        groups.setdefault(step_key if shares and step_key else job.name, []).append((job, found))
    results: dict[str, list[Result]] = {}
    for group in groups.values():
        headings = [f"{job.name} ({found})" for job, found in group]
        if len(jobs) > 1:
            headings = [f"{number} of {len(jobs)}: {each}" for number, each in enumerate(headings, len(results) + 1)]
        work = functools.partial(_run_group, [job for job, _ in group], headings, out, drop_weights)
        results |= process.in_new_process(group[0][0].name, work)
    return [result for job in jobs for result in results[job.name]]


def _run_group(jobs: Sequence[Job], headings: Sequence[str], out: Path, drop_weights: bool) -> dict[str, list[Result]]:
    results = {}
    with ExitStack() as stack:
        if len(jobs) > 1:
            start_devices(jobs[0].training.get("strategy", "auto"))
            from pct_tf.runs.shared_model import sharing_one_model

            stack.enter_context(sharing_one_model([job.plan(out) for job in jobs]))
        for job, heading in zip(jobs, headings, strict=True):
            notice(f"run {heading}")
            results[job.name] = run_job(job, out)
            if drop_weights and not job.keep_weights:
                drop_scored_weights(out / job.name, results[job.name])
    return results


def drop_scored_weights(path: Path, results: Sequence[Result]) -> None:
    """Delete a run's weights, provided that it has stored these results."""
    folder, stored = RunFolder(path), []
    with suppress(InputError), muted_notices():
        stored = [result["test"] for result in read_current_results([folder.path])]
    if any(result["test"] not in stored for result in results):
        notice(f"{folder.path} keeps its weights, since not all of its scores could be stored.")
        return
    with folder.locked():
        remove_folder(folder.model)


def run_job(job: Job, out: Path) -> list[Result]:
    path = out / job.name
    if RunFolder(path).state() == "no weights" and not job.keep_weights:
        # The stored scores may be all that is asked for. If they are not, the run is trained again.
        state(job, out, check_pairs=True)
        with suppress(MissingWeights):
            return [load(path).evaluate(**options) for options in job.evaluations]
    run = train(out=path, **job.training)
    return [run.evaluate(**options) for options in job.evaluations]
