"""From the sentences that the search chose to the texts that the model reads. Exports ship this file."""

from pct_tf.documents.arrays import Arrays, Vector
from pct_tf.documents.sentences import Outline, Sentences
from pct_tf.tasks.processing import Search


def sentence_costs(xp: Arrays, outline: Outline, lengths: Vector) -> Vector:
    """Count each sentence's tokens with those of its titles. A title costs nothing alone, since it is never chosen."""
    costs, own = lengths, xp.numbers(lengths)
    for level in range(outline.titles.shape[0]):
        costs = costs + xp.where(outline.titles[level] != own, xp.take(lengths, outline.titles[level]), 0)
    return xp.where(outline.is_title, 0, costs)


def read_sections(
    xp: Arrays, search: Search, sentences: Sentences, outline: Outline, chosen: Vector
) -> tuple[Vector, Vector, Vector]:
    """Make a premise of each section's chosen sentences, under their titles.

    Gives the premises, and for each sentence in them the number of its premise and its own. A model with no label for
    support cannot weigh one section against another, so it reads all of them at once.
    """
    count, sections = xp.count(sentences.texts), xp.take(outline.sections, chosen) * bool(search["support"])
    premise_of = xp.cumsum(xp.ints(sections != xp.concatenate([sections[:1], sections[:-1]])))
    with_titles = [chosen, *(xp.take(outline.titles[level], chosen) for level in range(outline.titles.shape[0]))]
    entries = xp.distinct(xp.concatenate([premise_of * count + each for each in with_titles]))
    premise_of, members = entries // count, entries % count
    premises = xp.join(xp.take(sentences.texts, members) + " ", premise_of, premise_of[-1] + 1)
    return xp.rewrite(premises, [(" \\Z", "")]), premise_of, members


def spans_read(xp: Arrays, sentences: Sentences, groups: Vector, members: Vector) -> tuple[Vector, Vector]:
    """Join the spans of a group's neighbouring sentences in one context. Gives each span's group, and [spans, 2]."""
    keys = members - xp.numbers(members)
    contexts = xp.take(sentences.contexts, members)
    breaks = (keys[1:] != keys[:-1]) | (groups[1:] != groups[:-1]) | (contexts[1:] != contexts[:-1])
    firsts = xp.flatnonzero(xp.concatenate([members[:1] >= 0, breaks]))
    lasts = xp.flatnonzero(xp.concatenate([breaks, members[:1] >= 0]))
    starts, ends = xp.take(sentences.starts, xp.take(members, firsts)), xp.take(sentences.ends, xp.take(members, lasts))
    return xp.take(groups, firsts), xp.stack([starts, ends], 1)
