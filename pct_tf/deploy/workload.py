"""How much work a request is, and its pieces. The unit is about that of the model reading one character."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from pct_tf.deploy.manifest import searches
from pct_tf.deploy.signature_names import Columns

# The model reads at most so much for a question.
_QUESTION = 2000
# A SavedModel cannot be stopped within a call, so a request is computed in pieces of about this much work.
_PIECE = 20_000
_SENTENCE_END = re.compile("[.!?。！？।؟\n]+[^.!?。！？।؟\n]")


def request_work(model: Any, columns: Columns) -> int:
    return sum(work for _, work in _by_premise(model, columns))


def predict_in_pieces(model: Any, columns: Columns, step: Callable[[], object]) -> Columns:
    """Call `step` between the pieces. Pairs of one premise stay together, since they share the work on it."""
    pieces, total = [list[int]()], 0
    for rows, work in _by_premise(model, columns):
        if total > _PIECE:
            pieces, total = [*pieces, []], 0
        pieces[-1] += rows
        total += work
    outputs: Columns = {}
    for number, rows in enumerate(pieces):
        if number:
            step()
        for name, values in model.predict(
            {name: [own[row] for row in rows] for name, own in columns.items()}, step
        ).items():
            filled = outputs.setdefault(name, [None] * len(columns["premise"]))
            for row, value in zip(rows, values, strict=True):
                filled[row] = value
    return outputs


def _by_premise(model: Any, columns: Columns) -> Iterator[tuple[list[int], int]]:
    """Give the rows of each distinct premise, and their work."""
    groups: dict[str, list[int]] = {}
    for row, premise in enumerate(columns["premise"]):
        groups.setdefault(premise, []).append(row)
    is_searched = searches(model.manifest)
    for premise, rows in groups.items():
        # A search may take the whole premise through a third of the layers, and ranks it once for each claim.
        work = len(premise) // 3 * is_searched
        for hypothesis in (columns["hypothesis"][row] for row in rows):
            claims = 1 + is_searched * len(_SENTENCE_END.findall(hypothesis))
            work += claims * (min(len(premise), _QUESTION) + len(premise) // 100)
            work += len(hypothesis) if is_searched else min(len(hypothesis), _QUESTION)
        yield rows, work
