"""Made-up languages, which spell each English word with their own code in front, and data in them."""

import re

import numpy as np
import pandas as pd

from pct_tf.word_vectors.vector_files import write_vectors
from pct_tf.word_vectors.vectors import WordVectors, unit_length
from tests import tiny

WORDS = [*tiny.SUBJECTS, *tiny.ACTIONS, *tiny.CUES, "the", "and", "at"]
LANGUAGES = ("en", "fr", "de")
LABELS = np.array(["entailment", "neutral", "contradiction"])


def translate(text, language):
    return text if language == "en" else re.sub("[A-Za-z]+", lambda word: language + word[0].lower(), text)


def pairs(count, language="en", start=0):
    table = tiny.make_pairs(count, language=language, start=start)
    for side in ("premise", "hypothesis"):
        table[side] = [translate(text, language) for text in table[side]]
    return table


def write_aligned(folder, languages=LANGUAGES, seed=0, dimension=16):
    """Translations have the very same vector, so a model must give them the very same answer."""
    matrix = unit_length(np.random.default_rng(seed).normal(size=(len(WORDS), dimension)))
    for language in languages:
        order = np.random.default_rng(list(language.encode())).permutation(len(WORDS))
        words = [translate(WORDS[row], language) for row in order]
        write_vectors(WordVectors(words, matrix[order]), folder / f"{language}.vec")
    return folder


def write_data(folder):
    """XNLI with its translations into English, SNLI, MultiNLI, dictionaries and text."""

    def write(name, text):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)

    def official(table):
        columns = {"sentence1": table["premise"], "sentence2": table["hypothesis"]}
        return pd.DataFrame({"gold_label": LABELS[table["label"]], **columns})

    splits = {"train": (48, 0), "validation": (30, 100), "test": (12, 200)}
    for language in LANGUAGES:
        (folder / "xnli" / language).mkdir(parents=True)
        for split, (count, start) in splits.items():
            table = pairs(count, language, start)[["premise", "hypothesis", "label"]]
            table.to_parquet(folder / "xnli" / language / f"{split}-00000-of-00001.parquet")
        text = pairs(200, language, 400)
        write(f"text/made-up.{language}.txt", "\n".join([*text["premise"], *text["hypothesis"]]))
    for language in LANGUAGES[1:]:
        for ranks, words in (("0-5000", WORDS[:14]), ("5000-6500", WORDS[14:])):
            write(f"muse/{language}-en.{ranks}.txt", "".join(f"{translate(word, language)} {word}\n" for word in words))
            write(f"muse/en-{language}.{ranks}.txt", "".join(f"{word} {translate(word, language)}\n" for word in words))
    for split, (count, start) in zip(("train", "dev", "test"), splits.values(), strict=True):
        english = official(pairs(count, start=start))
        write(f"snli/snli_1.0_{split}.jsonl", english.to_json(orient="records", lines=True))
        if split != "train":
            translated = pd.concat([english.assign(language=language) for language in LANGUAGES[1:]])
            write(f"xnli-translated/xnli.{split}.en.tsv", translated.to_csv(sep="\t", index=False))
    write("multinli/multinli_1.0_dev_matched.jsonl", english.to_json(orient="records", lines=True))
    return folder
