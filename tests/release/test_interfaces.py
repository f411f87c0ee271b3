"""The flags and Python arguments that the release's docs show are all still taken."""

import re

import pytest

pytestmark = pytest.mark.slow

SIGNATURES = """
import inspect, pct_tf

public = {name: getattr(pct_tf, name) for name in pct_tf.__all__ if name != "InputError"}
public["PCTModel.from_pretrained"] = pct_tf.PCTModel.from_pretrained
public |= {kind.__name__: kind for kind in pct_tf.PCTModel.__mro__ if kind.__name__ == "TransformerModel"}
run = pct_tf.load(run)
public |= {f"run.{name}": getattr(run, name) for name in ("predict", "evaluate", "calibrate", "export")}
answer = {
    name: [
        {"name": each.name, "kind": each.kind.name, "required": each.default is each.empty}
        for each in inspect.signature(function).parameters.values()
    ]
    for name, function in public.items()
}
"""
HELP = """
import argparse, pathlib, pct_tf
from pct_tf.cli.main import COMMANDS

def flags(parser):
    for action in parser._actions:
        yield from action.option_strings
        for child in action.choices.values() if isinstance(action, argparse._SubParsersAction) else ():
            yield from flags(child)

checkout = pathlib.Path(pct_tf.__file__).parents[1]
scripts = [["python", f"experiments/{path.name}"] for path in checkout.glob("experiments/*.py")]
answer = [flag for words in [*(["pct", name] for name in COMMANDS), *scripts] for flag in flags(parser_of(words)[0])]
"""


def in_docs(release, pattern):
    pages = [release.checkout / "README.md", *release.checkout.glob("docs/*.md")]
    return {word for page in pages for word in re.findall(pattern, page.read_text("utf-8"))}


def test_every_flag_that_the_docs_show_is_still_there(third_release, present, tmp_path):
    shown = in_docs(third_release, r"--[a-z][\w-]*")
    before, now = (set(version.python(tmp_path, HELP)) for version in (third_release, present))
    assert len(shown & before) > 80
    assert shown & before <= now


def test_every_call_of_a_public_function_still_binds(stored, release, present, tmp_path):
    run = str(stored.copy_run("pct", tmp_path))
    before, now = (version.python(tmp_path, SIGNATURES, run=run) for version in (release, present))

    def names(parameters, *kinds, required=False):
        return [each["name"] for each in parameters if each["kind"] in kinds and each["required"] >= required]

    named, shown = ("POSITIONAL_OR_KEYWORD", "KEYWORD_ONLY"), in_docs(release, r"\w+")
    for function, old in before.items():
        new, by_place = now[function], names(old, "POSITIONAL_OR_KEYWORD")
        assert names(new, "POSITIONAL_OR_KEYWORD")[: len(by_place)] == by_place, function
        passed_on = names(now["TransformerModel"], *named) if function == "PCTModel" else []
        assert set(names(old, *named)) & shown <= {*names(new, *named), *passed_on}, function
        assert set(names(new, *named, required=True)) <= set(names(old, *named, required=True)), function
        assert names(new, "VAR_KEYWORD") or not names(old, "VAR_KEYWORD"), function
