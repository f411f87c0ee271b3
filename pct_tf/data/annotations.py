"""What labelling tools save beside a label: whether it was accepted, and the votes of several annotators."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from pct_tf.data.blocks import Block
from pct_tf.data.columns import column_named
from pct_tf.data.grid import Grid

# The column in which Prodigy and Label Studio say that a row's label does not count, and its values for that.
_REFUSALS = {"answer": ("reject", "ignore"), "wascancelled": ("true",)}
_ANNOTATOR = {"annotator", "annotatorid", "completedby", "rater", "raterid", "workerid"}


def mark_rejected(grid: Grid, roles: dict[str, int], block: Block) -> None:
    """Give a problem to each row of the block whose label its annotator turned down."""
    for name, values in _REFUSALS.items():
        if (index := column_named(grid, [name])) is not None and index not in roles.values():
            for row, cells in enumerate(block.cells):
                if str(cells[index]).strip().lower() in values:
                    block.problems[row] = f"{grid.columns[index]!r} says that the label was rejected or skipped"


def annotator_column(grid: Grid) -> int | None:
    found = column_named(grid, _ANNOTATOR)
    return column_named(grid, ["annotationid"]) if found is None else found


def has_two_labels(text: str, others: Collection[str]) -> bool:
    """doccano joins a row's labels with #."""
    parts = text.split("#")
    return len(parts) > 1 and all(parts) and any(part in others for part in parts)


def settle_votes(grid: Grid, table: pd.DataFrame, annotators: list[str], problems: list[str | None]) -> list[str]:
    """Keep one row of each pair that several annotators labelled, with their majority's label. Returns any notice.

    In a file that names no annotator, repeated pairs are all kept.
    """
    pair = ["premise", "hypothesis", "language", *["question"] * ("question" in table)]
    if annotators:
        votes = table[pair].assign(by=annotators)[[problem is None for problem in problems]]
        for row in votes.index[votes.duplicated(keep="last") & (votes["by"] != "")]:
            problems[row] = "its annotator labelled the pair again further down"
    repeated = table[table.duplicated(pair, keep=False) & np.array([problem is None for problem in problems])]
    numbers = repeated.groupby(pair).ngroup()
    disputed = int((repeated["label"].groupby(numbers).nunique() > 1).sum())
    found = f"{grid.name}: the rows of {disputed:,} repeated pairs disagree on the label"
    if not annotators:
        return [f"{found}, and all are kept. With a column named annotator, the majority decides."] * bool(disputed)
    votes = repeated["label"].groupby([numbers, repeated["label"]]).transform("size")
    leads = votes == votes.groupby(numbers).transform("max")
    is_tie = repeated["label"].where(leads).groupby(numbers).transform("nunique") > 1
    is_kept = leads & ~is_tie & (leads.groupby(numbers).cumsum() == 1)
    reasons = np.where(
        is_tie, "the annotators' votes are tied", "it is one more annotator's vote on a pair that is kept"
    )
    for row, reason in zip(repeated.index[~is_kept], reasons[~is_kept], strict=True):
        problems[row] = str(reason)
    return [f"{found}, so the majority decides."] * bool(disputed)
