"""The release's flags and Python arguments are all still taken."""

import shlex
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

SIGNATURES = """
import inspect, pct_tf

public = {name: getattr(pct_tf, name) for name in pct_tf.__all__ if name != "InputError"}
public["PCTModel.from_pretrained"] = pct_tf.PCTModel.from_pretrained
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


def test_every_flag_and_choice_of_every_command_and_script_is_accepted(release, present, tmp_path):
    lines = release.python(tmp_path, Path(__file__).with_name("command_lines.py").read_text("utf-8"))
    assert len(lines) > 500
    wrong = ["pct", "report", "runs", "--no-such-flag"]
    refused = present.python(tmp_path, "answer = [line for line in lines if not accepts(line)]", lines=[*lines, wrong])
    assert [shlex.join(line) for line in refused] == [shlex.join(wrong)]


def test_every_call_of_a_public_function_still_binds(stored, release, present, tmp_path):
    run = str(stored.copy_run("pct", tmp_path))
    before, now = (version.python(tmp_path, SIGNATURES, run=run) for version in (release, present))

    def names(parameters, *kinds, required=False):
        return [each["name"] for each in parameters if each["kind"] in kinds and each["required"] >= required]

    named = ("POSITIONAL_OR_KEYWORD", "KEYWORD_ONLY")
    for function, old in before.items():
        new, by_place = now[function], names(old, "POSITIONAL_OR_KEYWORD")
        assert names(new, "POSITIONAL_OR_KEYWORD")[: len(by_place)] == by_place, function
        assert set(names(old, *named)) <= set(names(new, *named)), function
        assert set(names(new, *named, required=True)) <= set(names(old, *named, required=True)), function
        assert names(new, "VAR_KEYWORD") or not names(old, "VAR_KEYWORD"), function
