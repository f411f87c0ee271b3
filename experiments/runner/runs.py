"""The runs of Qi et al. (2022), each defined once for every script, and the jobs that a command line makes of them."""

import argparse
import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from experiments.runner.grid import Job
from pct_tf.cli.options import given_fields
from pct_tf.errors import InputError
from pct_tf.runs.folder import RunFolder
from pct_tf.tasks.presets import PRESETS
from pct_tf.tasks.task_file import load_task
from pct_tf.training.detection import fast_precision

# The grid decides these, or they belong to the word-vector models.
NOT_FLAGS = (
    "seed",
    "shots",
    "method",
    "continue_from",
    "corpus",
    "scenario",
    "vectors",
    "hidden_size",
    "code_switching",
)
FEWSHOT_RECIPE = "authors-fewshot"
# PCT's variants in Tables 5 and 6, by their names in published.toml: the end of a folder's name, and the settings.
VARIANTS: dict[str, tuple[str, dict[str, Any]]] = {
    "no consistency loss": ("no-kl", {"consistency_weight": 0.0}),
    "mask last": ("mask-last", {"prompt": "mask-last"}),
    "proportional sampling": ("proportional", {"template_sampling": "proportional"}),
    "inverse sampling": ("inverse", {"template_sampling": "inverse"}),
}
# These rows of Table 5 score another row's runs in other templates.
TEST_VARIANTS = {"own templates": {"templates": "own"}, "source template": {"templates": "source"}}

_fast_precision = functools.cache(fast_precision)


@dataclass(frozen=True)
class Row:
    """A row of a table: the start of its folders' names, and the arguments of `pct_tf.train` and of `evaluate`."""

    name: str
    training: Mapping[str, Any]
    evaluations: Sequence[Mapping[str, Any]] = ({},)

    def also_tested(self, variant: str) -> "Row":
        return replace(self, evaluations=(*self.evaluations, TEST_VARIANTS[variant]))


def fullshot(task: str, name: str, *, method: str | None = None, preset: str | None = None) -> Row:
    """Tables 1, 2, 7 and 8. `method` is given where it is not `name` itself, as for a user's own."""
    return Row("-".join(filter(None, [Path(task).stem, preset, name])), {"preset": preset, "method": method or name})


def fewshot(name: str, shots: int, *, method: str | None = None, preset: str = FEWSHOT_RECIPE) -> Row:
    """Tables 3 and 9. A baseline's own preset, or else paper-fewshot, adds nothing to the folders' names."""
    plain = f"{name}-fewshot" if f"{name}-fewshot" in PRESETS else "paper-fewshot"
    mark = "" if preset == plain else f"-{preset.removesuffix('-fewshot')}"
    return Row(f"{name}{mark}-k{shots}", {"method": method or name, "shots": shots, "preset": preset})


def translate_train(name: str, *, method: str | None = None, languages: str | None = "all") -> Row:
    """Table 4."""
    return Row(name, {"method": method or name, "preset": "paper-large", "train_languages": languages})


def variant_of(pct: Row, variant: str) -> Row:
    """Tables 5 and 6."""
    mark, settings = VARIANTS[variant]
    k = f"-k{pct.training['shots']}" if "shots" in pct.training else ""
    training = {key: value for key, value in pct.training.items() if key != "method"}  # the settings name the method
    return Row(f"{pct.name.removesuffix(k)}-{mark}{k}", training | settings)


def seeded_jobs(arguments: argparse.Namespace, row: Row, keep_weights: bool = False) -> list[Job]:
    """Make a job of the row for each seed, under the flags of `experiment_parser`."""
    if not (load_task(arguments.task).benchmark or (arguments.train and arguments.test)):
        raise InputError(
            f"the task {arguments.task} has no benchmark. Give its pairs with --train FILE and --test FILE."
        )
    flags = {key: value for key, value in given_fields(arguments).items() if key not in NOT_FLAGS}
    benchmark, name, training = {"data_dir": arguments.data_dir}, row.name, dict(row.training)
    test = {"test": arguments.test} if arguments.test else dict(benchmark)
    test |= {"sample": arguments.sample, "languages": arguments.languages}
    test |= {"split": "dev"} if arguments.split == "dev" else {}
    if (task := Path(arguments.task).stem) != "xnli" and not name.startswith(f"{task}-"):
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
    source = {"train": arguments.train} if arguments.train else benchmark
    return [
        Job(
            f"{name}-seed{seed}",
            {"task": arguments.task, **source, **flags, **training, "seed": seed},
            [{**test, **each} for each in row.evaluations],
            keep_weights or seed in arguments.spare_seeds,
        )
        for seed in arguments.seeds
    ]


def with_precision(job: Job, out: Path, for_new_runs: str | None = None) -> Job:
    """Give a job that names no precision the one that its run began in, or else bfloat16 where the device has it."""
    if "precision" in job.training:
        return job
    if (folder := RunFolder(out / job.name)).state() != "new":
        precision = folder.settings().precision
    else:
        # float16 can overflow, so it is used only on request.
        has_bfloat16 = _fast_precision(job.training.get("strategy", "auto")) == "bfloat16"
        precision = for_new_runs or ("bfloat16" if has_bfloat16 else "float32")
    return job if precision == "float32" else replace(job, training={**job.training, "precision": precision})
