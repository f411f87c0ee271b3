"""pct task new, pct task check"""

import argparse
from pathlib import Path

from pct_tf.backbone.pretrained import load_tokenizer
from pct_tf.cli.options import add_field_flags, add_tokenizer_flags, refuse_existing
from pct_tf.cli.reading import add_reading_flags, read_options
from pct_tf.data.reader import file_labels
from pct_tf.errors import InputError
from pct_tf.own_task.task_tools import check_prompt, new_task_text
from pct_tf.runs.families import checkpoint_of
from pct_tf.storage import write_text
from pct_tf.tasks.languages import normalize_language
from pct_tf.tasks.settings import Settings
from pct_tf.tasks.task_file import load_task


def configure(parser: argparse.ArgumentParser) -> None:
    commands = parser.add_subparsers(metavar="ACTION", required=True)
    new = commands.add_parser("new", help="write a commented task file from a pair file's labels")
    new.add_argument("file", metavar="FILE", help="your labelled pairs")
    new.add_argument("--out", type=Path, metavar="FILE", help="the task file to write (default: print it)")
    new.add_argument("--overwrite", action="store_true", help="replace the --out file if it exists")
    add_field_flags(new, Settings, only=["model"])
    add_reading_flags(new)
    new.set_defaults(handler=run_new, model=Settings.model)

    check = commands.add_parser("check", help="show each template filled and tokenized, and say what is wrong")
    check.add_argument("task", metavar="T", help="xnli, pawsx, or the path of a task file")
    check.add_argument("--prompt", metavar="NAME", help="check only this prompt (default: all)")
    add_tokenizer_flags(check)
    check.set_defaults(handler=run_check)


def run_new(arguments: argparse.Namespace) -> None:
    if arguments.out:
        refuse_existing(arguments.out, arguments.overwrite)
    labels, languages = file_labels(arguments.file, read_options(arguments))
    language = normalize_language(arguments.language or next(iter(languages), "en"))
    name = Path(arguments.out or arguments.file).name.split(".")[0]
    text = new_task_text(name, labels, language, load_tokenizer(checkpoint_of(arguments.model)))
    if arguments.out:
        write_text(arguments.out, text)
        print(f"{arguments.out}: {len(labels)} labels. Edit its words, then run: pct task check {arguments.out}")
    else:
        print(text, end="")


def run_check(arguments: argparse.Namespace) -> None:
    task = load_task(arguments.task)
    prompts = {name: task.prompt(name) for name in ([arguments.prompt] if arguments.prompt else task.prompts)}
    tokenizer = load_tokenizer(checkpoint_of(arguments.model))
    all_problems = []
    for name, prompt in prompts.items():
        lines, problems = check_prompt(task, prompt, tokenizer, arguments.max_length)
        print(f"{task.name}, prompt {name}", *(f"  {line}" for line in lines), sep="\n")
        all_problems += [problem if len(prompts) == 1 else f"prompt {name}: {problem}" for problem in problems]
    if all_problems:
        raise InputError("\n".join(f"{arguments.task}: {problem}" for problem in all_problems))
    print("No problems found.")
