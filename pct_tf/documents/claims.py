"""From an answer to the claims that it makes. Exports ship this file, with those that it imports."""

from collections.abc import Callable
from typing import Any, NamedTuple

from pct_tf.documents.arrays import Arrays, Vector
from pct_tf.documents.sentences import BULLET, SPACES, outline, split_sentences
from pct_tf.tasks.processing import Search

# The columns of a clause's scores, which clause_kinds.py fits.
CLAUSE_KINDS = ("claim", "nothing", "yes", "no")
# A clause's margin is its best other score less that for a claim. A sentence claims nothing if its clauses' mean
# margin is above the first of these, none is below the second, and it has no more tokens than the third.
IDLE_SENTENCE, _CLEAR_CLAIM, _LONGEST_IDLE = 0.15, -0.35, 36
# The margins above which a clause is dropped from a claim: at its start or in brackets, and at its end.
_IDLE_OPENING, _IDLE_ENDING = 0.2, 0.5
# An answer of up to so many tokens is read after its question.
_SHORT_ANSWER = 8
_SHORTEST_SENTENCE, _LONGEST_HEADING = 2, 30

_OPENERS, _BRACKETS = "(\\[（【", "()\\[\\]（）【】"
_ASIDE = f"[{_OPENERS}][^{_BRACKETS}]*[)\\]）】]"
_CLAUSE = f"(?s){_ASIDE}|.(?:[^{_OPENERS},:;，、،：；]|[,:;][^ {_OPENERS}])*[,:;，、،：；]? ?"
_WORDLESS = "[\\x00-/:-@\\[-`{-\xbf\u2000-\u2bff\u3000-\u303f\ufe00-\ufe0f\uff01-\uff0f\U0001f000-\U0001faff]*"
# Bullets, Markdown and citation marks such as [3], [doc1] or a superscript.
_MARKUP = (
    ("[\\x00-\x1f]", " "),
    ("\\*\\*|`|<sup>[^<]{0,20}</sup>", ""),
    (f"^(?:#{{1,6}} |> )?{BULLET}?", ""),
    ("^<?https?://[^ ]*\\Z", ""),
    ("(\\[[^\\[\\]]*\\])\\([^() ]*\\)", r"\1"),
    (" ?[\\[【]\\^?[a-z]{0,8}[0-9]{1,3}(?:[-–,;:][-–,;: 0-9]{1,20})?(?:†[^\\]】]{0,80})?[\\]】]", ""),
    ("([^ 0-9]{4})[¹²³⁰⁴-⁹]{1,3}", r"\1"),
)
_LOOSE_ENDS = (("^[ ,:;]+", ""), ("([^ ,:;，、،：；])[ ,:;，、،：；]+\\Z", r"\1"), (" ([.。])\\Z", r"\1"))
_QUESTION_MARKS = ((f"^[¿{SPACES}]+", ""), ("[ ?？؟.。:]{1,4}\\Z", ""))

# From clauses to their scores, [clauses, CLAUSE_KINDS], and their numbers of tokens.
ClauseScores = Callable[[Vector], tuple[Vector, Vector]]


class Claims(NamedTuple):
    """Each field is [the answer's sentences]."""

    # What the model is asked to judge. It is empty for a sentence that claims nothing of its own.
    texts: Vector
    starts: Vector
    ends: Vector
    # Whether the sentence says that this text is false, as "No." says of its question.
    is_denial: Vector


def find_claims(xp: Arrays, search: Search, answer: Any, question: Any, score: ClauseScores) -> Claims:
    """Read each sentence with its heading or lead-in and, if it is short, with the question that it answers."""
    if not search["support"]:
        return Claims(xp.vector(answer), xp.ints([0]), xp.lengths(xp.vector(answer)), xp.ints([0]) > 0)
    sentences = split_sentences(xp, answer, _SHORTEST_SENTENCE, search["longest_sentence"], _LONGEST_HEADING)
    titles, own = outline(xp, sentences).titles, xp.numbers(sentences.texts)
    plain = xp.rewrite(sentences.texts, _MARKUP)
    texts, says, tokens = plain, own * 0, own * 0
    if checks := search.get("checks"):
        texts, says, tokens = _without_small_talk(xp, plain, score)
    is_idle, lead = (says > 0) | (texts == ""), xp.rewrite(plain, [("(?s).+", "")])
    as_lead = xp.where(is_idle, "", xp.rewrite(texts, _LOOSE_ENDS) + ": ")
    for level in range(titles.shape[0]):
        lead += xp.where(titles[level] != own, xp.take(as_lead, titles[level]), "")
    # An item of a list that claims something is judged, whatever it looks like alone.
    is_item = is_idle & (lead != "") & xp.matches(sentences.texts, f"(?s){BULLET}.*")
    # A model with other labels than a checker's has no answer for a pair that claims nothing.
    is_idle = is_idle & ~is_item & bool(checks)
    # A title is judged as part of the claims under it, or by itself if there are none.
    carriers = own * 0
    for level in range(titles.shape[0]):
        carriers += xp.sums(xp.ints(~is_idle & (titles[level] != own)), titles[level], xp.count(own))
    texts = xp.where((carriers > 0) | is_idle, "", lead + xp.where(is_item, plain, texts))
    if not checks:
        return Claims(texts, sentences.starts, sentences.ends, own < 0)

    last = split_sentences(xp, question, _SHORTEST_SENTENCE, search["longest_sentence"], 1).texts[-1:]
    asked = xp.take(xp.rewrite(xp.join(last, xp.numbers(last), 1), _QUESTION_MARKS), own * 0)
    is_yes_or_no = (asked != "") & (says >= CLAUSE_KINDS.index("yes")) & (lead == "")
    is_long = (texts != "") & (tokens > _SHORT_ANSWER)
    is_short = (asked != "") & (texts != "") & (lead == "") & (xp.cumsum(xp.ints(is_long)) == 0)
    # The model judges a question as if it were a statement far better than it judges "Question? Yes."
    is_no = is_yes_or_no & (says == CLAUSE_KINDS.index("no"))
    is_denial = is_no & (checks["denied"] is not None)
    texts = xp.where(is_short, asked + ": " + texts, xp.where(is_yes_or_no, asked, texts))
    return Claims(
        xp.where(is_no & ~is_denial, asked + ": " + plain, texts), sentences.starts, sentences.ends, is_denial
    )


def _without_small_talk(xp: Arrays, sentences: Vector, score: ClauseScores) -> tuple[Vector, Vector, Vector]:
    """Drop the clauses that claim nothing from each sentence's ends and brackets.

    Also give each sentence's kind, as a number in CLAUSE_KINDS, and the tokens that are left of it.
    """
    (clauses, owners), count = xp.pieces(sentences, _CLAUSE), xp.count(sentences)
    scores, tokens = score(xp.rewrite(clauses, [("^ +", ""), (" \\Z", "")]))
    has_words = ~xp.matches(clauses, _WORDLESS) & (tokens > 0)
    margins, weights = xp.row_max(scores[:, 1:])[0] - scores[:, 0], xp.floats(tokens) * xp.floats(has_words)
    is_idle = has_words & (margins > _IDLE_OPENING)

    stays = xp.ints(has_words & ~is_idle)
    staying = xp.sums(stays, owners, count)
    so_far = xp.cumsum(stays) - xp.take(xp.cumsum(staying) - staying, owners)
    is_ending = (so_far == xp.take(staying, owners)) & (margins > _IDLE_ENDING)
    is_dropped = is_idle & ((so_far == 0) | is_ending | xp.matches(clauses, _ASIDE))
    texts = xp.join(xp.where(is_dropped, "", clauses), owners, count)
    texts = xp.where(texts == sentences, texts, xp.rewrite(texts, _LOOSE_ENDS))

    claims = xp.sums(weights * (margins - IDLE_SENTENCE), owners, count) < 0
    claims |= xp.sums(xp.ints(has_words & (margins < _CLEAR_CLAIM)), owners, count) > 0
    is_too_long = ~claims & (xp.sums(weights, owners, count) > _LONGEST_IDLE)
    texts, claims = xp.where(is_too_long, sentences, texts), claims | is_too_long
    # "No, sorry." says no, so the first clause with words gives the kind.
    first = xp.first_least(xp.floats(~has_words), owners, count)
    kinds = xp.take(xp.concatenate([xp.row_max(scores[:, 1:])[1] + 1, xp.ints([1])]), first)
    kinds = xp.where(claims, 0, xp.where(xp.sums(weights, owners, count) > 0, kinds, 1))
    return texts, kinds, xp.sums(tokens * xp.ints(~is_dropped | xp.take(is_too_long, owners)), owners, count)
