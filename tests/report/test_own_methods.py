from xml.etree import ElementTree

import pytest

from pct_tf.report.formats import format_report
from pct_tf.report.plots import loss_terms
from pct_tf.report.sections import build_report


def own(name="js", kind="JSModel", **settings):
    return {"method": name, "own_method": {"class": kind, "settings": settings}}


def test_a_users_method_is_pooled_only_with_its_own_seeds(result_of):
    methods = [{}, {"own_method": None}, own(alpha=0.5), own(alpha=0.5), own(alpha=0), own(kind="Other", alpha=0.5)]
    report = build_report([result_of(seed=seed, **method) for seed, method in enumerate(methods)])
    assert {system.name: len(system.results) for system in report.sections[0].systems} == {
        "PCT, K=16": 2,
        "js, alpha=0.5, class=JSModel, K=16": 2,
        "js, alpha=0, class=JSModel, K=16": 1,
        "js, alpha=0.5, class=Other, K=16": 1,
    }
    assert "The method js is the class JSModel, with alpha=0.5." in format_report(report)


@pytest.mark.parametrize("name", ["myJS", "pct", "bilstm"])
@pytest.mark.parametrize(("preset", "baseline"), [("paper-fewshot", "PCT"), ("fewshot", "fewshot recipe")])
def test_it_keeps_its_name_has_no_published_row_and_is_tested_against_pct(result_of, name, preset, baseline):
    results = [result_of(seed=2, preset=preset, **own(name)), result_of(), result_of(preset="fewshot", method="cloze")]
    (section,) = build_report([*results, result_of(method="ft", preset="ft-fewshot")]).sections
    (comparison,) = (each for each in section.comparisons if each.system.name == f"{name}, K=16")
    assert comparison.system.counterpart is None
    assert comparison.baseline.name == f"{baseline}, K=16"
    assert None not in (comparison.t_test_p, comparison.bootstrap_p)


def test_its_loss_terms_are_kept_and_drawn(result_of):
    others = {"epoch": 1, "learning_rate": 0.1, "accuracy": 0.5, "dev_f1": 0.5}
    history = [{"step": step, "loss": 3.0, "_js $x$": step, **others} for step in range(1, 121)]
    result = result_of(history=history, **own())
    assert [row["_js $x$"] for row in result["history"][:2]] == [1.5, 3.5]
    words = set(ElementTree.fromstring(loss_terms(build_report([result]).sections[0], "svg")).itertext())
    assert {"_js $x$", "total"} <= words
    assert not words & others.keys()
