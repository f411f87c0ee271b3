import pytest

from pct_tf import InputError
from pct_tf.tasks.languages import by_language, normalize_language
from pct_tf.tasks.task import LabelWord
from pct_tf.tasks.task_file import load_task, task_to_toml
from pct_tf.tasks.template import Placeholder, Template

OWN = """
labels = ["sì", "no"]
source_language = "IT"
words = { "sì" = "Yes", no = { piece = "no" } }
templates.it = "{premise}{sep}{hypothesis}? {mask}"
"""


def write(tmp_path, text):
    path = tmp_path / "mine.toml"
    path.write_text(text, encoding="utf-8")
    return path


def test_built_in_tasks_have_the_papers_templates():
    xnli, pawsx = load_task("xnli").prompt().templates, load_task("pawsx").prompt().templates
    assert " ".join(xnli) == "en fr es de el bg ru tr ar vi th zh hi sw ur"
    assert " ".join(pawsx) == "en fr es de ja ko zh"
    assert xnli["en"].fill("P", "H") == "<s>P</s></s>Question: H? Answer: <mask></s>"
    assert [code for code, template in xnli.items() if template.items[-1] is not Placeholder.MASK] == ["ar", "ur"]
    assert xnli["ar"] != xnli["ur"]


def test_own_task(tmp_path):
    task = load_task(write(tmp_path, "\ufeff" + OWN))
    assert (task.name, task.labels, task.source_language, task.benchmark) == ("mine", ("sì", "no"), "it", None)
    assert task.prompt().words == ((LabelWord("Yes"),), (LabelWord("no", exact=True),))


def test_a_label_may_have_several_words(tmp_path):
    task = load_task(write(tmp_path, OWN.replace('"Yes"', '["Yes", { piece = "yes" }]')))
    assert task.prompt().words[0] == (LabelWord("Yes"), LabelWord("yes", exact=True))


def test_one_line_adds_a_language_to_a_built_in_task(tmp_path):
    task = load_task(write(tmp_path, 'extends = "xnli"\ntemplates.it = "{premise}{sep}Domanda: {hypothesis}? {mask}"'))
    assert list(task.prompt().templates) == [*load_task("xnli").prompt().templates, "it"]
    assert "it" in task.prompt("mask-last").templates
    assert task.benchmark == "xnli"


@pytest.mark.parametrize("name", ["xnli", "pawsx", "own"])
def test_a_stored_task_loads_as_the_same(tmp_path, name):
    task = load_task(write(tmp_path, OWN) if name == "own" else name)
    assert load_task(write(tmp_path, task_to_toml(task))) == task


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (" {mask}", "", r"exactly one \{mask\}, and has 0"),
        ("{mask}", "{mask} {mask}", r"exactly one \{mask\}, and has 2"),
        ("{hypothesis}", "", r"exactly one \{hypothesis\}"),
        ("{mask}", "<mask>", r"Write \{mask\}"),
        ("{premise}", "{premise.__class__}", "is no placeholder"),
        ("templates.it", "templates.fr", "no template for the source language"),
        ("labels", "lables", "Did you mean 'labels'"),
        ('["sì", "no"]', '["no"]', "two or more"),
        ('["sì", "no"]', '["No", "no"]', "must differ"),
        ('"sì" = "Yes", ', "", "for the label 'sì'; found none"),
        ('"Yes"', "[]", r"for the label 'sì'; found \[\]"),
        ('"Yes"', '["Yes", 3]', "for the label 'sì'; found 3"),
        ('"IT"', "3", "must be text"),
        ("labels", "format_version = 3\nlabels", "Upgrade"),
        ("words = {", "words = {{", "not valid TOML.*line 4"),
    ],
)
def test_mistakes_name_the_file_and_the_cause(tmp_path, old, new, message):
    with pytest.raises(InputError, match=f"mine.toml.*{message}"):
        load_task(write(tmp_path, OWN.replace(old, new, 1)))


def test_doubled_braces_are_text():
    template = Template.parse("{{a}} {premise}{hypothesis}{mask}")
    assert template.items[0] == "{a} "
    assert Template.parse(str(template)) == template


def test_language_codes_as_people_write_them():
    assert [normalize_language(code) for code in ("DE", " zh-CN ", "pt_BR", "")] == ["de", "zh", "pt", ""]
    assert list(by_language({"ita": 1, "fra": 2, "fr": 3}).items()) == [("it", 1), ("fra", 2), ("fr", 3)]
