"""The description of a run that each result holds."""

from pathlib import Path

from pct_tf.report.result_types import RunSummary
from pct_tf.runs.families import public_name
from pct_tf.runs.folder import RunFolder
from pct_tf.tasks.edits import edited_keys, prompt_values


def run_summary(folder: RunFolder) -> RunSummary:
    """Describe the run. Results get published, so a path is reduced to its last name."""
    record, settings, task = folder.record(), folder.settings(), folder.task()
    values = settings.to_json()
    values |= {name: Path(values[name]).name for name in ("continue_from", "vectors") if values[name]}
    # From another folder or machine, a relative path such as models/mine would pass for a name on the hub.
    origin, model = record.origin or {}, Path(settings.model).name
    was_local = "model" in record.sources or origin.get("model") == model
    values["model"] = model if was_local else public_name(settings.model)
    continued_from = values.pop("continue_from")
    summary: RunSummary = {
        "name": folder.path.resolve().name,
        "task": task.name,
        "method": settings.method.name,
        "own_method": settings.method.to_record(),
        "model": None if settings.method.is_lexical and settings.vectors else values["model"],
        "seed": settings.seed,
        "shots": settings.shots,
        "settings": values,
        "continued_from": continued_from,
        "preset": record.preset,
        "changed": record.changed,
        "data": record.data,
        "train_seconds": record.train_seconds,
        "peak_memory_gb": record.peak_memory_gb,
        "hardware": record.hardware,
    }
    if record.origin:
        summary["origin"] = record.origin
    if record.sources:
        summary["sources"] = record.sources
    if record.trained_templates:
        summary["trained_templates"] = record.trained_templates
    if record.by_hand:
        summary["by_hand"] = folder.weights_digest()["digest"]
    return summary | prompt_summary(folder)


def prompt_summary(folder: RunFolder) -> RunSummary:
    """Give the run's templates and label words, and the keys of those that depart from the built-in task's."""
    settings, task = folder.settings(), folder.task()
    if not settings.method.has_mask:
        return {"prompt": {}, "prompt_edits": []}
    weights = {"template_weights": dict(task.template_weights)} if settings.template_sampling != "uniform" else {}
    return {
        "prompt": prompt_values(task, settings.prompt) | weights,
        "prompt_edits": edited_keys(task, settings.prompt),
    }
