"""Runs of one shape that take turns on one compiled model."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from pct_tf.pct.pipeline import PairedQuestions, question_builder
from pct_tf.progress import muted_notices
from pct_tf.runs.families import transformer_setup
from pct_tf.runs.plan import RunPlan
from pct_tf.training.batching import batch_plan
from pct_tf.training.classifier import Classifier
from pct_tf.training.compiled import CompiledModel
from pct_tf.training.strategy import Devices


@dataclasses.dataclass
class _Group:
    plans: Sequence[RunPlan]
    model: CompiledModel | None = None


_groups: dict[str | None, _Group] = {}


@contextmanager
def sharing_one_model(plans: Sequence[RunPlan]) -> Iterator[None]:
    """Within the block, these runs of one `step_key` take turns on one model. Score each before the next trains."""
    (key,) = {plan.step_key for plan in plans}
    _groups[key] = _Group(plans)
    try:
        yield
    finally:
        del _groups[key]


def model_for_run(plan: RunPlan, build: Callable[[], Classifier], devices: Devices) -> CompiledModel:
    group = _groups.get(plan.step_key) if plan.step_key else None
    if group is None:
        return CompiledModel(build, devices)
    if group.model is None:
        # Packing a full-shot run's batches takes as long as compiling, so a run that needs more rows compiles again.
        rows = [_rows_needed(each, devices) for each in group.plans if each.settings.shots]
        group.model = CompiledModel(build, devices, max(rows, default=0))
    else:
        group.model.start_over(build)
    return group.model


def _rows_needed(plan: RunPlan, devices: Devices) -> int:
    """Count the rows of tokens in the fullest batch of a run."""
    with muted_notices():
        pairs, setup = plan.load_data().train, transformer_setup(plan.task, plan.settings, None)
        layout = devices.training_layout(plan.execution.accumulation or 1)
        questions = PairedQuestions(
            setup, question_builder(setup), pairs, batch_plan(plan.settings, len(pairs)), layout
        )
    return questions.spec["input_ids"].shape[1] or 0
