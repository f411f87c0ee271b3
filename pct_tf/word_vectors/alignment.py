"""Mapping one language's vectors into another's space."""

from dataclasses import dataclass
from typing import Any

from pct_tf.errors import InputError, option, unknown
from pct_tf.progress import notice
from pct_tf.word_vectors.dictionary import Dictionary
from pct_tf.word_vectors.procrustes import REFINEMENTS, refined_procrustes
from pct_tf.word_vectors.rcsls import STEPS, rcsls
from pct_tf.word_vectors.retrieval import check_dimensions
from pct_tf.word_vectors.vectors import WordVectors

ALIGNERS = ("procrustes", "rcsls")


@dataclass(frozen=True)
class AlignmentSettings:
    method: str = "rcsls"
    # Refinements of Procrustes, or steps of RCSLS. None is the method's own default.
    rounds: int | None = None
    # RCSLS only: keep the singular values of the mapping at 1 or less.
    constrained: bool = False

    def __post_init__(self) -> None:
        if self.method not in ALIGNERS:
            raise unknown("alignment method", self.method, ALIGNERS)
        if self.rounds is not None and self.rounds < 0:
            raise InputError(f"{option('rounds')} must be 0 or more, not {self.rounds}.")
        if self.constrained and self.method != "rcsls":
            raise InputError(f"{option('constrained')} is for RCSLS; Procrustes is orthogonal already. Leave it out.")


def align(
    source: WordVectors, target: WordVectors, dictionary: Dictionary, settings: AlignmentSettings
) -> tuple[WordVectors, dict[str, Any]]:
    """The source vectors in the target's space, and a record of the fit."""
    check_dimensions(source, target)
    pairs = dictionary.rows(source, target)
    if len(pairs) < source.dimension:
        notice(
            f"{dictionary.name}: only {len(pairs)} pairs have vectors, too few to fix a mapping of "
            f"{source.dimension} dimensions. Expect a poor alignment; give more pairs."
        )
    record: dict[str, Any] = {"method": settings.method, "pairs": len(dictionary.pairs), "pairs_used": len(pairs)}
    if settings.method == "procrustes":
        rounds = REFINEMENTS if settings.rounds is None else settings.rounds
        refinement = refined_procrustes(source.matrix, target.matrix, pairs, rounds)
        record |= {"criteria": refinement.criteria, "chosen_round": refinement.chosen_round}
        return source.mapped(refinement.mapping), record
    rounds = STEPS if settings.rounds is None else settings.rounds
    descent = rcsls(source.matrix, target.matrix, pairs, rounds, settings.constrained)
    return source.mapped(descent.mapping), record | {"constrained": settings.constrained, "losses": descent.losses}
