"""Runs that began as somebody's trained classifier, and the test data that such a classifier is known to have seen."""

from collections.abc import Mapping
from typing import Any

NO_EQUAL = "It is no equal of the papers' systems."
# The splits of XNLI in each one's training data, by its model card.
_TRAINED_ON_XNLI = {
    "mdeberta-v3-base-mnli-xnli": ("dev",),
    "xlm-roberta-large-xnli": ("dev", "test"),
}


def describe_origin(origin: Mapping[str, Any]) -> str:
    """`origin` is a run's: the classifier's name as `model`, and whether the run is just that, `imported`."""
    how = "Imported from" if origin["imported"] else "Started from"
    seen = f", which include XNLI's {' and '.join(splits)} pairs" if (splits := _seen(origin)) else ""
    return f"{how} {origin['model']}, a classifier that was trained on other data{seen}. {NO_EQUAL}"


def leak_warning(origin: Mapping[str, Any] | None, test: Mapping[str, Any]) -> str | None:
    """`test` is a result's."""
    if origin and test.get("source") == "xnli" and test.get("split") in _seen(origin):
        return f"{origin['model']} was trained on XNLI's {test['split']} pairs, so this score says nothing of new ones."
    return None


def _seen(origin: Mapping[str, Any]) -> tuple[str, ...]:
    return next((splits for name, splits in _TRAINED_ON_XNLI.items() if name in origin["model"].lower()), ())
