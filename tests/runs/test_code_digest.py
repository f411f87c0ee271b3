import importlib
import itertools
import sys

import pytest

from pct_tf.runs.code_digest import code_digest

FILES = {
    "idea_helpers.py": "import functools\n\n@functools.cache\ndef weigh(x, by=2):\n    return by * x\n",
    "idea.py": """
import math

import idea_helpers

WORDS = {"yes": ["ja", "oui"]}
SEEDS = [1, 2]


class Base:
    heat = 1.5

    @property
    def size(self):
        return 7


class Model(Base):
    def loss(self, x):
        super().loss(x)
        return [idea_helpers.weigh(math.exp(x)) for _ in WORDS]


class Other:
    unused = 8
""",
}


@pytest.fixture
def digest_after(tmp_path, monkeypatch):
    numbers = itertools.count()

    def digest(old="", new=""):
        folder = tmp_path / str(next(numbers))
        folder.mkdir()
        monkeypatch.syspath_prepend(folder)
        assert any(old in text for text in FILES.values())
        for name, text in FILES.items():
            (folder / name).write_text(text.replace(old, new))
        try:
            return code_digest(importlib.import_module("idea").Model)
        finally:
            del sys.modules["idea"], sys.modules["idea_helpers"]

    return digest


@pytest.mark.parametrize(
    "edit", [("exp", "log"), ("oui", "si"), ("1.5", "2.5"), ("return 7", "return 6"), ("by=2", "by=3"), ("* x", "+ x")]
)
def test_all_that_the_class_uses_counts(digest_after, edit):
    assert digest_after(*edit) != digest_after()


@pytest.mark.parametrize("edit", [("[1, 2]", "[3]"), ("= 8", "= 9"), ("super().loss(x)", "super().loss( x )  # why\n")])
def test_nothing_else_does(digest_after, edit):
    assert digest_after(*edit) == digest_after()


def test_a_class_with_no_source_file_has_a_digest_too():
    digests = []
    for value in (1, 1, 2):
        names = {"__name__": "typed_in"}
        exec(f"class Model:\n    def loss(self):\n        return lambda: {value}", names)
        digests.append(code_digest(names["Model"]))
    assert digests[0] == digests[1] != digests[2]
