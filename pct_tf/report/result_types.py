"""The types of a result. `Run.evaluate` gives it to users as a dict, so these are typed dicts and not dataclasses.

A key that an earlier format version lacks, or that only some results have, is read with `get`.
"""

from typing import Any, TypedDict

ByLabel = dict[str, float | None]


class RunSummary(TypedDict, total=False):
    """What was trained. Most keys are those of `RunRecord`."""

    name: str
    # Set on reading, if the run's folder has been renamed since.
    former_name: str | None
    task: str
    method: str
    own_method: dict[str, Any] | None
    model: str | None
    seed: int
    shots: int | None
    settings: dict[str, Any]
    continued_from: str | None
    preset: str | None
    changed: dict[str, Any]
    data: dict[str, Any]
    train_seconds: float | None
    peak_memory_gb: float | None
    hardware: str | None
    origin: dict[str, Any]
    sources: dict[str, str]
    # The digest of weights that were trained outside a run.
    by_hand: object
    # The templates and label words, and the keys of those that differ from the built-in task's.
    prompt: dict[str, Any]
    prompt_edits: list[str]
    trained_templates: list[str]
    # The kind of export, if one was scored in the run's place.
    export: str


class Testing(TypedDict, total=False):
    """Which pairs were scored, and how they were asked."""

    # A benchmark or corpus with its split, or "file" with its name.
    source: str | None
    split: str
    scenario: str
    sample: int | None
    sample_seed: int
    # Whether the data had all the official rows.
    complete: bool
    merged_labels: dict[str, str]
    templates: str | None
    answers: str
    calibrated: bool
    threshold: dict[str, Any]
    # The digest of a user's class, if it was edited after training.
    code: str
    also_in_training: int | None
    training_pairs_left_out: int
    pair_hashes: dict[str, str]


class PairRecords(TypedDict):
    # By language, a 1 or a 0 for each pair.
    right: dict[str, str]
    # Each distinct numbering of the premises' clusters, and by language which of them applies.
    clusters: list[str]
    clusters_of: dict[str, int]


class Result(TypedDict, total=False):
    format_version: int
    labels: list[str]
    # By language: `accuracy`, `n`, and the keys from `interval` to `confusion`.
    languages: dict[str, dict[str, Any]]
    # These are means over languages, and the matrix is their sum.
    average: float
    interval: list[float]
    macro_f1: float
    per_label: ByLabel
    precision: ByLabel
    auc: ByLabel
    confusion: list[list[int]]
    # These count all pairs alike.
    pooled: dict[str, Any]
    coverage: list[dict[str, float]]
    run: RunSummary
    test: Testing
    history: list[dict[str, Any]]
    pairs: PairRecords
    # Digests of all that the scores depend on.
    basis: dict[str, object]
