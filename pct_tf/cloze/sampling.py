"""Which template asks each pair. No TensorFlow."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pandas as pd

from pct_tf.errors import InputError


def own_templates(pair_languages: pd.Series, languages: Sequence[str], source_language: str) -> np.ndarray:
    """The number of each pair's own language among `languages`, or of the source language where it is not there."""
    numbers = pd.Index(languages).get_indexer(pair_languages)
    return np.where(numbers < 0, languages.index(source_language), numbers).astype(np.int32)


def sampling_weights(
    languages: Sequence[str], source_language: str, sampling: str, weights: Mapping[str, float]
) -> np.ndarray:
    """Table 6's three ways to draw the augmented question's language, unnormalised."""
    if sampling == "uniform":
        return np.ones(len(languages))
    if missing := [language for language in languages if language not in weights and language != source_language]:
        raise InputError(
            f"{sampling} template sampling needs template_weights for {', '.join(missing)} in the task file."
        )
    # The source language has no score against itself. It is drawn only for translated pairs, as the nearest language.
    scores = np.array([weights.get(language, max(weights.values())) for language in languages], float)
    return scores if sampling == "proportional" else 1 / scores


def draw_other_templates(original: np.ndarray, weights: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """For each pair, a template other than its original one, drawn in proportion to `weights`."""
    drawn = np.empty_like(original)
    for template in np.unique(original):
        others = np.where(np.arange(len(weights)) == template, 0.0, weights)
        rows = original == template
        drawn[rows] = generator.choice(len(weights), rows.sum(), p=others / others.sum())
    return drawn


def default_views(
    pairs: pd.DataFrame, other_language: Callable[[], np.ndarray], random: np.random.Generator, augmented: bool
) -> list[pd.DataFrame]:
    """The pairs as they are and, for the augmented question, the same text in another language's template."""
    return [pairs, pairs.assign(language=other_language())] if augmented else [pairs]


def in_templates(pairs: pd.DataFrame, languages: Sequence[str] | None) -> pd.DataFrame:
    """Have the first of these languages' templates ask every pair of another language. None allows all templates."""
    if languages is None:
        return pairs
    return pairs.assign(language=pairs["language"].where(pairs["language"].isin(languages), languages[0]))
