import base64
import csv
import io
import re
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from pct_tf.cli.main import main
from pct_tf.errors import InputError
from pct_tf.report.files import write_report
from pct_tf.report.formats import format_markdown, format_report, format_scores_csv
from pct_tf.report.latex import format_latex
from pct_tf.report.plots import dev_curves
from pct_tf.report.results import write_result
from pct_tf.report.sections import build_report

MARKUP = "<script>a</script> | *b* [c](d) \\input{e} $_^$ 5% & #\n\x1b[2J"


@pytest.fixture
def marked_up(result_of, make_table):
    table = make_table(["=1+1", "<i>"])
    test = {"source": "file", "split": "@x.csv"}
    return build_report([result_of(table, name=MARKUP, labels=["$_^$", "<b>", "中文"], test=test)])


def test_the_page_stands_alone_and_keeps_text_as_text(tmp_path, marked_up):
    write_report(marked_up, tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert not re.search("<(script|b|i)>", page)
    assert "&lt;script&gt;a" in page
    assert all(address.startswith("data:") for address in re.findall(r'(?:src|href)="([^"]*)', page))
    plots = [ElementTree.fromstring(base64.b64decode(data)) for data in re.findall(r'base64,([^"]*)', page)]
    by_language, by_shots, losses, confusion = (set(plot.itertext()) for plot in plots)
    assert {"=1+1", "<i>", "accuracy (%)"} <= by_language
    assert "these runs" in by_shots
    assert "consistency" in losses
    assert {"$_^$", "<b>", "中文"} <= confusion


def test_text_stays_text_in_the_other_formats(marked_up):
    assert r"\<script\>a\</script\> \| \*b\* \[c\](d) \\input{e} \$\_^\$ 5% \& \#" in format_markdown(marked_up)
    assert r"\textbackslash{}input\{e\} \$\_\textasciicircum{}\$ 5\% \& \#" in format_latex(marked_up)
    assert "\x1b" not in format_report(marked_up)
    rows = list(csv.DictReader(io.StringIO(format_scores_csv(marked_up))))
    assert [row["language"] for row in rows] == ["'=1+1", "<i>", "average"]
    assert rows[0]["test_set"] == "'@x.csv"


def test_the_command_writes_and_replaces_only_its_own_files(tmp_path, result_of, make_table, capsys):
    result = result_of(make_table(accuracy=0.2), shots=None, preset="paper-fullshot", history=[])
    write_result(tmp_path / "run/evaluations/test.json", result)
    command = ["report", str(tmp_path / "run"), "--out", str(tmp_path / "out")]
    assert main(command) == 0
    assert "Qi et al., Table 1" in capsys.readouterr().out
    first = {path.name: path.read_bytes() for path in (tmp_path / "out").rglob("*.*")}
    figures = {f"{name}.{suffix}" for name in ("by-language", "confusion") for suffix in ("pdf", "png")}
    assert first.keys() == {"comparisons.csv", "report.html", "report.md", "report.tex", "scores.csv", *figures}
    assert first["confusion.pdf"].startswith(b"%PDF") and first["confusion.png"].startswith(b"\x89PNG")
    (tmp_path / "out/report.html").write_text("")  # as a disconnect from Drive may leave it
    english = next(csv.DictReader(io.StringIO(first["scores.csv"].decode())))
    assert float(english["difference"]) == pytest.approx(100 * result["languages"]["en"]["accuracy"] - 84.9, abs=1e-3)

    assert main([*command, "--format", "markdown"]) == 0
    assert capsys.readouterr().out.encode() == first["report.md"]
    assert {path.name: path.read_bytes() for path in (tmp_path / "out").rglob("*.*")} == first

    (tmp_path / "out/scores.csv").write_text("mine")
    assert main(command) == 2
    assert "scores.csv exists" in capsys.readouterr().err
    assert (tmp_path / "out/scores.csv").read_text() == "mine"


def test_the_dev_curve_is_drawn_and_a_later_report_keeps_no_stale_figure(tmp_path, result_of):
    history = [{"step": step, "loss": 1 / step, "dev_accuracy": step / 10} for step in range(1, 9)]
    report = build_report([result_of(history=history)])
    assert {"dev accuracy (%)", "80"} <= set(ElementTree.fromstring(dev_curves(report.sections[0], "svg")).itertext())
    assert tmp_path / "figures/dev.pdf" in write_report(report, tmp_path)
    (tmp_path / "figures/dev.png").write_bytes(b"mine")
    with pytest.raises(InputError, match=r"dev\.png exists"):
        write_report(report, tmp_path)
    write_report(build_report([result_of()]), tmp_path)
    assert [path.name for path in tmp_path.glob("figures/dev.*")] == ["dev.png"]


def test_the_command_gives_each_seed_on_request(tmp_path, result_of, capsys):
    results = [result_of(seed=seed) for seed in (7, 3)]
    for result in results:
        write_result(tmp_path / f"{result['run']['name']}.json", result)
    assert main(["report", str(tmp_path)]) == 0
    assert "seed 3" not in capsys.readouterr().out
    assert main(["report", str(tmp_path), "--each-seed"]) == 0
    shares = [[*(scores["accuracy"] for scores in each["languages"].values()), each["average"]] for each in results]
    assert [line.split()[1:] for line in capsys.readouterr().out.splitlines() if line.startswith("  seed ")] == [
        [seed, *(f"{100 * share:.1f}" for share in row)] for seed, row in zip("37", shares[::-1], strict=True)
    ]
    assert main(["report", str(tmp_path), "--each-seed", "--format", "csv"]) == 0
    rows = {(row["system"], row["language"]): row for row in csv.DictReader(io.StringIO(capsys.readouterr().out))}
    assert float(rows["PCT, K=16, seed 7", "average"]["accuracy"]) == pytest.approx(100 * shares[0][-1], abs=1e-3)


def test_a_file_is_no_output_folder(tmp_path, result_of):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match=r"needs a folder.*`out_dir`"):
        write_report(build_report([result_of()]), tmp_path / "file")


def test_tables_need_neither_tensorflow_nor_the_plots_extra(tmp_path, result_of):
    write_result(tmp_path / "result.json", result_of())
    script = """
import sys
sys.modules.update(tensorflow=None, matplotlib=None, sklearn=None)
from pct_tf.cli.main import main
print(main(["report", "result.json"]), main(["report", "result.json", "--out", "out"]))
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert done.stdout.endswith("0 2\n")
    assert "[plots]" in done.stderr
    assert not (tmp_path / "out").exists()
