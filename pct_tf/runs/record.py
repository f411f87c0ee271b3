"""run.json as a value."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

FORMAT_VERSION = 3


@dataclass(frozen=True)
class RunRecord:
    """A key that an earlier version of the file lacks reads as its default here."""

    # As they were written. `RunFolder.settings` gives them as a value.
    settings: dict[str, Any]
    # `training` or `trained`
    state: str = "training"
    format_version: int = FORMAT_VERSION
    preset: str | None = None
    # The settings that differ from the preset's.
    changed: dict[str, Any] = field(default_factory=dict)
    # The counts and hashes of the training and dev pairs.
    data: dict[str, Any] = field(default_factory=dict)
    task_hash: str | None = None
    # The `model`, if the run began as a trained classifier, and whether that was only `imported`.
    origin: dict[str, Any] | None = None
    # Digests of a local model or of vectors.
    sources: dict[str, str] = field(default_factory=dict)
    # A user's method, and whether its class changes prediction.
    own_method: dict[str, Any] | None = None
    needs_class: bool = False
    # The languages of the only templates that a user's method trained in, if it did not draw from all.
    trained_templates: list[str] | None = None
    # The task's labels in their order, and by role the names of the training file's columns.
    labels: list[str] | None = None
    columns: dict[str, str] = field(default_factory=dict)
    # Whether it is a PCTModel that Keras's `fit` trained.
    by_hand: bool = False

    # These are set when training ends.
    kept_epoch: int | None = None
    dev_accuracy: float | None = None
    train_seconds: float | None = None
    peak_memory_gb: float | None = None
    hardware: str | None = None
    replicas: int | None = None
    execution: dict[str, Any] | None = None
    versions: dict[str, str] | None = None
    # The size of each file in model/.
    model_files: dict[str, int] = field(default_factory=dict)

    @classmethod
    def from_json(cls, content: Mapping[str, Any]) -> "RunRecord":
        return cls(**{each.name: content[each.name] for each in fields(cls) if content.get(each.name) is not None})

    @property
    def is_imported(self) -> bool:
        """Whether `import_model` made the run, so that no command can train it again."""
        return self.by_hand or bool(self.origin and self.origin.get("imported"))
