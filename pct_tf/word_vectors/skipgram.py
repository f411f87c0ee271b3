"""Training fastText skip-gram vectors (Bojanowski et al., 2017) with gensim."""

import random
import tempfile
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, fields
from itertools import chain, islice
from pathlib import Path

from pct_tf.data.text_files import file_blob, open_text, unpacked
from pct_tf.errors import InputError, import_extra, option
from pct_tf.progress import progress_bar
from pct_tf.training.runtime import usable_cores
from pct_tf.word_vectors.vectors import MAX_WORDS, WordVectors, unit_length
from pct_tf.word_vectors.words import check_spaced_text, split_words

SHARDS = 64
MAX_BUCKETS = 2_000_000


@dataclass(frozen=True)
class SkipGramSettings:
    """fastText's own defaults, but for the dimension."""

    dimension: int = 300
    epochs: int = 5
    window: int = 5
    min_count: int = 5
    max_words: int = MAX_WORDS
    seed: int = 1

    def __post_init__(self) -> None:
        for field in fields(self):
            value, least = getattr(self, field.name), 0 if field.name == "seed" else 1
            if value < least:
                raise InputError(f"{option(field.name)} must be {least} or more, not {value}.")


def _words(line: str) -> list[str]:
    return split_words(unicodedata.normalize("NFC", line))


def _wording(words: list[str]) -> str:
    """What two copies of a sentence share, however they are punctuated."""
    return " ".join(filter(str.isalnum, words))


def _sentences(path: Path) -> Iterator[list[str]]:
    lines = open_text(unpacked(file_blob(path))).lines(limited=False)  # a corpus such as text8 is one line
    opening = list(islice(lines, 1000))
    check_spaced_text("".join(line[:1000] for line in opening), f"the text of {path}")
    return filter(None, map(_words, chain(opening, lines)))


def _write_corpus(paths: Sequence[Path], corpus: Path, seed: int, left_out: Iterable[str]) -> int:
    """Write the text split into words, and return their number.

    Lines are shuffled, a shard in memory at a time: in file order, each epoch would end on the last file's subject.
    """
    generator = random.Random(seed)
    unwanted = {_wording(_words(sentence)) for sentence in left_out} - {""}
    count = 0
    with ExitStack() as stack, corpus.open("wb") as out:
        shards = [stack.enter_context(tempfile.TemporaryFile(dir=corpus.parent)) for _ in range(SHARDS)]
        for words in progress_bar("splitting", chain.from_iterable(map(_sentences, paths)), unit=" lines"):
            if unwanted and _wording(words) in unwanted:
                continue
            generator.choice(shards).write(f"{' '.join(words)}\n".encode())
            count += len(words)
        for shard in shards:
            shard.seek(0)
            lines = shard.readlines()
            shard.close()
            generator.shuffle(lines)
            out.writelines(lines)
    return count


def train_vectors(
    paths: Sequence[Path], settings: SkipGramSettings, threads: int | None = None, left_out: Iterable[str] = ()
) -> WordVectors:
    """Train on text files of a sentence or a paragraph a line, less the lines that are sentences of `left_out`.

    Only with one thread does a seed fix the result.
    """
    if threads is not None and threads < 1:
        raise InputError(f"{option('threads')} must be 1 or more, not {threads}.")
    models = import_extra("gensim.models", "lexical")
    with tempfile.TemporaryDirectory(prefix="pct-vectors-") as folder:
        corpus = Path(folder) / "corpus.txt"
        count = _write_corpus(paths, corpus, settings.seed, left_out)
        model = models.FastText(
            sg=1,
            vector_size=settings.dimension,
            window=settings.window,
            min_count=settings.min_count,
            alpha=0.05,
            sample=1e-4,
            # fastText's two million n-gram rows take 2.4 GB, and a small text fills few of them.
            bucket=min(MAX_BUCKETS, max(1000, count // 2)),
            seed=settings.seed,
            workers=threads or usable_cores(),
        )
        model.build_vocab(corpus_file=str(corpus))
        if len(model.wv) < 2:
            raise InputError(
                f"{', '.join(map(str, paths))}: fewer than two of {count} words occur {settings.min_count} times. "
                f"Give more text, or a lower {option('min_count')}."
            )
        with progress_bar("skip-gram", total=settings.epochs, unit=" epochs") as bar:
            counter = models.callbacks.CallbackAny2Vec()
            counter.on_epoch_end = lambda _: bar.update()
            model.train(corpus_file=str(corpus), total_words=count, epochs=settings.epochs, callbacks=[counter])
    matrix = unit_length(model.wv.vectors[: settings.max_words])
    # Skip-gram vectors share one large direction, above all on little text. It hides the differences between words.
    return WordVectors(model.wv.index_to_key[: settings.max_words], unit_length(matrix - matrix.mean(axis=0)))
