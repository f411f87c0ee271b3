"""What a paper needs of a report: the right baselines, tests over seeds, warnings, and LaTeX."""

import csv
import io
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from scipy import stats

from pct_tf.report.formats import format_comparisons_csv, format_report
from pct_tf.report.latex import format_latex
from pct_tf.report.results import read_results
from pct_tf.report.sections import build_report
from pct_tf.report.tables import section_tables

RESULTS = Path(__file__).parents[2] / "experiments/results"
AUTHORS = {"preset": "authors-fewshot", "settings": {"prompt": "authors"}}
BFLOAT16 = {"changed": {"precision": "bfloat16"}}
ABLATIONS = {
    "PCT, authors-fewshot, no consistency loss, K=16": {"changed": {"consistency_weight": 0.0}},
    "PCT, authors-fewshot, source template, K=16": {"test": {"templates": "source"}},
    "DP, authors-fewshot, K=16": {"method": "dp"},
    "DP, authors-fewshot, own templates, K=16": {"method": "dp", "test": {"templates": "own"}},
}


def section_of(*results, **options):
    (section,) = build_report(results, **options).sections
    return section


def baselines(section):
    return {each.system.name: each.baseline.name for each in section.comparisons}


@pytest.mark.parametrize("baseline", [None, "pct"])
def test_ablations_are_tested_against_pct_with_their_own_preset(result_of, baseline):
    ablations = [result_of(**AUTHORS, **run) for run in ABLATIONS.values()]
    others = [result_of(), result_of(changed={"consistency_weight": 0.0}), result_of(seed=2, **AUTHORS, **BFLOAT16)]
    section = section_of(*others, *ablations, baseline=baseline)
    assert baselines(section) == {
        **dict.fromkeys(ABLATIONS, "PCT, authors-fewshot, K=16"),
        "PCT, paper-fewshot, K=16": "PCT, authors-fewshot, K=16",
        "PCT, paper-fewshot, no consistency loss, K=16": "PCT, paper-fewshot, K=16",
    }
    published = [system for system in section.systems if system.counterpart and system.run["method"] == "pct"]
    (dp,) = (system for system in section.systems if system.counterpart and system not in published)
    assert "The preset is authors-fewshot; the published recipe is dp-fewshot." in dp.caveats
    assert {system.name for system in published} == {"PCT, authors-fewshot, K=16", "PCT, paper-fewshot, K=16"}
    assert not any("published recipe" in note for system in published for note in system.caveats)


@pytest.mark.parametrize("ablation", ABLATIONS.values())
def test_the_other_preset_never_stands_in_as_an_ablations_baseline(result_of, ablation):
    assert baselines(section_of(result_of(), result_of(**AUTHORS, **ablation))) == {}


def test_presets_are_named_even_in_different_sections(result_of, make_table):
    report = build_report([result_of(), result_of(make_table(pairs=60), **AUTHORS)])
    assert [each.systems[0].name for each in report.sections] == [
        "PCT, paper-fewshot, K=16",
        "PCT, authors-fewshot, K=16",
    ]


def test_a_preset_whose_prompt_has_changed_gives_two_systems(result_of):
    def run(seed, prompt, **more):
        return result_of(seed=seed, preset="authors-code", shots=None, settings={"prompt": prompt}, **more)

    section = section_of(run(1, "default"), run(2, "authors"), run(2, "authors", changed={"consistency_weight": 0.0}))
    assert baselines(section) == {
        "PCT, no consistency loss": "PCT, prompt=authors",
        "PCT, prompt=authors": "PCT, prompt=default",
    }


def test_seeds_of_two_precisions_are_pooled_unless_a_seed_is_repeated(result_of):
    full = [result_of(seed=seed, settings={"precision": "float32"}) for seed in (2, 4)]
    (system,) = section_of(*full, result_of(seed=1, **BFLOAT16)).systems
    assert system.caveats[-1] == "The seeds differ in precision: bfloat16 for seed 1; float32 for seeds 2, 4."
    assert not any("Changed" in note for note in system.caveats)
    systems = section_of(*full, *(result_of(seed=seed, **BFLOAT16) for seed in (1, 2))).systems
    assert {each.name: [result["run"]["seed"] for result in each.results] for each in systems} == {
        "PCT, precision=float32, K=16": [2, 4],
        "PCT, precision=bfloat16, K=16": [1, 2],
    }


def test_the_test_over_seeds_is_welchs_on_the_shared_languages(result_of, make_table):
    pct = [result_of(seed=seed) for seed in range(5)]
    ft = [result_of(make_table(["en", "fr"], accuracy=0.5, seed=seed), method="ft", seed=seed) for seed in range(3)]
    totals = [
        [sum(each["languages"][code]["accuracy"] for code in ("en", "fr")) for each in runs] for runs in (ft, pct)
    ]
    assert section_of(*pct, *ft).comparisons[0].seeds_p == pytest.approx(
        stats.ttest_ind(*totals, equal_var=False).pvalue
    )
    assert section_of(*pct, ft[0]).comparisons[0].seeds_p is None


def test_the_majority_row_is_the_score_of_always_giving_the_commonest_label(result_of, make_table):
    table = make_table()
    table.loc[:29, "label"] = 2
    expected = result_of(table.assign(prediction=2))
    shares = [*(scores["accuracy"] for scores in expected["languages"].values()), expected["average"]]
    summary, by_language, *_ = section_tables(section_of(result_of(table)))
    assert by_language.rows[-1] == ["majority label (contradiction)", *(f"{100 * share:.1f}" for share in shares)]
    assert summary.rows[-1][2] == by_language.rows[-1][-1] == "40.7"


def test_a_t_test_with_a_system_that_gave_one_label_carries_a_warning(result_of, make_table):
    table = make_table()
    table.loc[table["group"] == "ur", "prediction"] = 1
    others = [result_of(method="ft"), result_of(make_table(["en", "fr"], seed=4), method="sp")]
    report = build_report([result_of(table), result_of(seed=2), *others])
    _, by_language, _, differences, _ = section_tables(report.sections[0])
    (pct,) = (row for row in by_language.rows if row[0].startswith("PCT, K=16 †"))
    assert [cell.startswith("†") for cell in pct[1:]] == [False, False, True, False]
    assert [row[8].startswith("†") for row in differences.rows] == [True, False]
    assert "only that failure" in differences.notes[-1]
    assert "one label to nearly every pair in ur." in format_report(report)
    warnings = [row["warning"] for row in csv.DictReader(io.StringIO(format_comparisons_csv(report)))]
    assert (warnings[0].endswith("nearly every pair in ur."), warnings[1]) == (True, "")


def test_the_best_at_each_k_is_bold(result_of, make_table):
    mixed = make_table(accuracy=0.4)
    mixed.loc[mixed["group"] == "fr", "prediction"] = mixed["label"]
    few = result_of(make_table(["ur"], accuracy=0.9), method="sp")
    report = build_report(
        [
            result_of(mixed, method="ft"),
            few,
            result_of(make_table(accuracy=0.7)),
            result_of(make_table(accuracy=1), shots=32),
        ]
    )
    table = section_tables(report.sections[0])[1]
    best = {table.header[column]: table.rows[row][0].split(" [")[0] for row, column in table.bold}
    assert best == {"en": "PCT, K=16", "fr": "FT, K=16", "ur": "SP, K=16", "average": "PCT, K=16"}
    assert format_latex(report).count(r"{\bfseries\boldmath 100.0}") == 1


def latex_of(folder):
    return format_latex(build_report(read_results([folder]), each_seed=True))


def test_each_float_has_its_own_label_and_explains_its_marks():
    latex = latex_of(RESULTS / "fewshot")
    floats = latex.split(r"\begin{table*}")[1:]
    assert len(set(re.findall(r"\\label\{(tab:[a-z0-9:-]+)\}", latex))) == len(floats)
    for text in floats:
        body, notes = text.split(r"\bottomrule")
        numbers = {number for marks in re.findall(r"\{\[\}([\d,]+)\{\]\}", body) for number in marks.split(",")}
        assert numbers == set(re.findall(r"\{\[\}(\d+)\{\]\}", notes))
        for mark, key in ((r"\dag", r"\dag{} At least"), (r"\pm", r"$\pm$ is the"), (r"\bfseries", "Bold is")):
            assert mark not in body or key in notes


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_compiles_and_fits_its_pages(tmp_path):
    preamble = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    (tmp_path / "paper.tex").write_text(f"{preamble}\n{latex_of(RESULTS)}\n\\end{{document}}")
    done = subprocess.run(
        ["pdflatex", "-interaction=nonstopmode", "paper"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout
    assert not re.findall("Float too large|Overfull", done.stdout)
