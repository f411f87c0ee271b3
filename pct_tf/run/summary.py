"""What a result says of its run."""

from pathlib import Path
from typing import Any

from pct_tf.run.families import public_name
from pct_tf.run.folder import RunFolder
from pct_tf.tasks.edits import edited_keys, prompt_values


def run_summary(folder: RunFolder) -> dict[str, Any]:
    """What a result says of its run. Results get published, so of a path only its last name is given."""
    record, settings, task = folder.record(), folder.settings(), folder.task()
    values = settings.to_json()
    values |= {name: Path(values[name]).name for name in ("continue_from", "vectors") if values[name]}
    # From another folder or machine, a relative path such as models/mine would pass for a name on the hub.
    origin, model = record.origin or {}, Path(settings.model).name
    was_local = "model" in record.sources or origin.get("model") == model
    values["model"] = model if was_local else public_name(settings.model)
    continued_from = values.pop("continue_from")
    return {
        "name": folder.path.resolve().name,
        "task": task.name,
        "method": settings.method.name,
        "own_method": settings.method.to_record(),
        "model": None if settings.method.is_lexical else values["model"],
        "seed": settings.seed,
        "shots": settings.shots,
        "settings": values,
        "continued_from": continued_from,
        **{
            name: getattr(record, name)
            for name in ("preset", "changed", "data", "train_seconds", "peak_memory_gb", "hardware")
        },
        **{name: value for name in ("origin", "sources") if (value := getattr(record, name))},
        **({"by_hand": folder.weights_digest()["digest"]} if record.by_hand else {}),
        **prompt_summary(folder),
    }


def prompt_summary(folder: RunFolder) -> dict[str, Any]:
    """Give the run's templates and label words, and the keys of those that depart from the built-in task's."""
    settings, task = folder.settings(), folder.task()
    if not settings.method.has_mask:
        return {"prompt": {}, "prompt_edits": []}
    weights = {"template_weights": dict(task.template_weights)} if settings.template_sampling != "uniform" else {}
    return {
        "prompt": prompt_values(task, settings.prompt) | weights,
        "prompt_edits": edited_keys(task, settings.prompt),
    }
