"""A folder of vectors, as `--vectors` reads it."""

import numpy as np
import pytest

from pct_tf.errors import InputError
from pct_tf.word_vectors.vector_files import write_vectors
from pct_tf.word_vectors.vector_table import read_table, vector_files
from pct_tf.word_vectors.vectors import WordVectors
from tests.word_vectors import made_up


def test_published_names_give_their_languages_with_the_source_first(tmp_path):
    names = {"en": "wiki.en.align.vec", "de": "cc.de.300.vec.gz", "ru": "wiki.multi.ru.vec", "el": "wiki.el.bin"}
    for name in [*names.values(), "fr.json"]:
        (tmp_path / name).touch()
    files = vector_files(tmp_path, "en")
    assert {language: path.name for language, path in files.items()} == names
    assert next(iter(files)) == "en"


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["fr.vec"], "no vectors for en"),
        (["en.vec", "fr.vec", "wiki.fr.vec"], "both for fr"),
        (["en.vec", "th.vec"], "without spaces"),
    ],
)
def test_a_wrong_folder_is_refused(tmp_path, names, message):
    for name in names:
        (tmp_path / name).touch()
    with pytest.raises(InputError, match=message):
        vector_files(tmp_path, "en")


def test_tables_of_different_dimensions_are_refused(tmp_path):
    made_up.write_aligned(made_up.write_aligned(tmp_path, ["en"]), ["fr"], dimension=8)
    with pytest.raises(InputError, match=r"8 dimensions and en\.vec has 16"):
        read_table(tmp_path, "en")


def test_only_unaligned_vectors_are_refused(tmp_path, planted):
    english = planted[0]
    write_vectors(english, tmp_path / "en.vec")
    write_vectors(english, tmp_path / "de.vec")
    read_table(tmp_path, "en")
    write_vectors(WordVectors(english.words, np.roll(english.matrix, 1, axis=1)), tmp_path / "fr.vec")
    with pytest.raises(InputError, match=r"fr\.vec does not seem to be aligned"):
        read_table(tmp_path, "en")
