import json
import subprocess
import sys

from pct_tf.cli.main import main
from tests import processes

PAIRS = "Sentence1;Sentence2;gold;lang\nCafé;b;same;FR\n;d;same;de\ne;f;other;de\n"


def test_check_shows_how_a_file_was_understood(write, capsys):
    assert main(["data", "check", str(write(PAIRS.encode("utf-16")))]) == 0
    report = " ".join(capsys.readouterr().out.split())
    for fact in ("utf-16", "semicolon", "premise: 'Sentence1'", "3 read, 2 usable", "same: 1 other: 1", "fr: 1 de: 1"):
        assert fact in report
    assert "1 row (line 3): the premise is empty" in report


def test_rows_with_flags(write, capsys):
    flags = ["--no-header", "--separator", "~", "--language", "de", "--label-order", "paraphrase,not_paraphrase"]
    assert main(["data", "check", str(write("a~b~0\n")), "--task", "pawsx", "--rows", *flags]) == 0
    expected = {"premise": "a", "hypothesis": "b", "label": "paraphrase", "language": "de"}
    assert json.loads(capsys.readouterr().out) == expected


def test_a_file_needs_no_labels(write, capsys):
    assert main(["data", "check", str(write("premise,hypothesis,label\na,b,\n")), "--task", "xnli", "--rows"]) == 0
    assert json.loads(capsys.readouterr().out)["label"] is None


def test_a_mistake_is_one_line_and_status_2(write, capsys):
    assert main(["data", "check", str(write(PAIRS)), "--task", "xnli"]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "pairs.csv, line 2: 'same' is no label of task xnli" in line


def test_check_imports_no_tensorflow(write):
    code = "import sys; from pct_tf.cli.main import main; sys.exit(main(sys.argv[1:]) or 'tensorflow' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code, "data", "check", write(PAIRS)], check=False).returncode == 0


def test_rows_are_printed_in_utf_8_whatever_the_locale(write):
    file = write("premise,hypothesis,label\nZoë sings.,她唱歌。,yes\n")
    assert "她唱歌" in processes.pct("data", "check", file, "--rows", PYTHONIOENCODING="ascii").stdout
