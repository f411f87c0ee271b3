"""Fetch and check all that a list of jobs will read, so that no mistake is found only after hours of training."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from pct_tf.runs.evaluation import Request
from pct_tf.runs.families import prepare_classifier
from pct_tf.runs.plan import RunPlan
from pct_tf.tasks.task_file import load_task

_OF_THE_MODEL = ("model", "method", "prompt", "max_length")
_OF_THE_PAIRS = ("shots", "max_train", "train_languages", "corpus", "scenario", "needs_dev")


def fetch_training_inputs(plans: Sequence[RunPlan]) -> None:
    """Read each distinct set of training pairs, and then each distinct model, once."""

    def distinct(names: Sequence[str]) -> list[RunPlan]:
        keys = (repr([plan.task.name, *(getattr(plan.settings, name) for name in names)]) for plan in plans)
        return list(dict(zip(keys, plans, strict=True)).values())

    for plan in distinct(_OF_THE_PAIRS):
        plan.load_data()
    for plan in distinct(_OF_THE_MODEL):
        if not plan.settings.method.is_lexical:
            prepare_classifier(plan.task, plan.settings, None)


def fetch_test_pairs(evaluations: Sequence[tuple[str, Mapping[str, Any]]]) -> None:
    """Read each distinct test set once. An evaluation is a task, and the arguments of `Run.evaluate`."""
    names = {field.name for field in dataclasses.fields(Request)}
    requests = [(task, Request(**{key: each[key] for key in each.keys() & names})) for task, each in evaluations]
    for task, request in {repr(each): each for each in requests}.values():
        request.load_labelled(load_task(task))
