"""Settings that depend on the number of training pairs."""

import math
from typing import Any

from pct_tf.settings.settings import Settings

# A user's file between these sizes gets about the updates that the `fewshot` recipe makes at the first, and the
# paper's full-shot recipe at the second.
FEW_PAIRS, MANY_PAIRS = 1000, 40_000
_UPDATES, _SMALL_BATCH, _LARGE_BATCH = 1250, 8, 64

FEWEST_FOR_FINE_TUNING = 400
_FINE_TUNING_EPOCHS, _MOST_DEV_PAIRS = 3, 1500
# The read-out is fitted on at most this many pairs, since its cost grows with the cube of their number.
MOST_READ_OUT_PAIRS = 2000
# Up to that size, fine-tuning a task that the read-out has half learned gains little, and harms other languages.
_HALF_LEARNED = 0.5


def sized_settings(recipe: Settings, pairs: int) -> dict[str, Any]:
    """The values that take the place of the recipe's own."""
    if recipe.method.reads_out:
        if pairs < FEWEST_FOR_FINE_TUNING:
            return {"epochs": 0}
        share = min(recipe.dev_share, _MOST_DEV_PAIRS / pairs)
        below = _HALF_LEARNED if pairs <= MOST_READ_OUT_PAIRS else None
        return {"epochs": _FINE_TUNING_EPOCHS, "dev_share": float(f"{share:.2g}"), "fine_tune_below": below}
    if recipe.method.is_lexical or not FEW_PAIRS < pairs <= MANY_PAIRS:
        return {}
    epochs = max(math.ceil(_UPDATES * _SMALL_BATCH / pairs), 2)
    batch_size = min(max(2 * pairs // _UPDATES, _SMALL_BATCH), _LARGE_BATCH)
    rate = recipe.learning_rate * math.sqrt(batch_size / recipe.batch_size)
    return {"epochs": epochs, "batch_size": batch_size, "learning_rate": float(f"{rate:.2g}")}
