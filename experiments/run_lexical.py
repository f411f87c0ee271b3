"""Tables 4.2 and 4.4 to 4.8 of Dalli (2020): aligned word vectors, and two classifiers in three scenarios.

    python experiments/run_lexical.py --text data/text          train vectors on NAME.LANGUAGE.txt[.gz]
    python experiments/run_lexical.py --pretrained data/wiki    or start from fastText's wiki.LANGUAGE.vec

The dissertation's BiLSTM, over fr, es, de, el, bg and ru: 57.1 by transfer, 61.9 by translate-test and 52.6 across
languages. Its attention model: 51.0, 49.2 and 48.5.
Cost on one CPU core, scaled up from the small run in docs/word-vectors.md: a minute for each million words of text,
then about 15 hours for the classifiers. Each run holds all seven tables, 1.7 GB, so add --drop-weights.
"""

import argparse
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from experiments.dissertation import shared_space
from experiments.dissertation.tables import format_dissertation
from experiments.runner import grid
from experiments.runner.command_line import add_shard_flag, name_list, number_list
from experiments.runner.experiment import keep_results
from pct_tf.cli.main import run_guarded
from pct_tf.cli.options import add_field_flags, given_fields
from pct_tf.data.benchmarks import load_corpus, load_split
from pct_tf.data.catalog import MUSE_LANGUAGES
from pct_tf.data.scenarios import SCENARIOS
from pct_tf.errors import InputError
from pct_tf.storage import write_json
from pct_tf.tasks.method import LEXICAL_METHODS
from pct_tf.tasks.settings import Execution, Settings
from pct_tf.tasks.task_file import load_task
from pct_tf.word_vectors.alignment import ALIGNERS, AlignmentSettings
from pct_tf.word_vectors.skipgram import SkipGramSettings
from pct_tf.word_vectors.vector_table import vector_files

ENGLISH_TESTS = ("snli-dev", "snli-test", "multinli-dev", "multinli-test")
FINE_TUNING = {"learning_rate": 3e-4}


def sentences(arguments: argparse.Namespace, language: str, splits: list[str]) -> list[str]:
    """Of these splits of XNLI, and in English also of the other corpora that the experiment reads."""
    parts = [load_split(load_task(arguments.task), arguments.data_dir, split, [language]) for split in splits]
    if language == "en":
        used = {*arguments.english_tests, *(("snli-train", "snli-dev") if snli_tests(arguments) else ())}
        named = (name.split("-") for name in sorted(used))
        parts += [load_corpus(name, arguments.data_dir, split) for name, split in named if split in splits]
    return [text for part in parts for side in ("premise", "hypothesis") for text in part.pairs[side]]


def snli_tests(arguments: argparse.Namespace) -> list[str]:
    return [name for name in arguments.english_tests if name.startswith("snli")]


def unaligned_files(arguments: argparse.Namespace) -> dict[str, Path]:
    languages = ["en", *arguments.languages]
    if not arguments.pretrained:
        return {code: arguments.out / "vectors" / "unaligned" / f"{code}.vec" for code in languages}
    files = vector_files(arguments.pretrained, "en")
    if missing := [code for code in languages if code not in files]:
        raise InputError(f"{arguments.pretrained} has no vectors for {', '.join(missing)}. Check --languages.")
    return {code: files[code] for code in languages}


def make_vectors(arguments: argparse.Namespace) -> dict[str, Any]:
    """Train and align what is missing, and give the recipe and every alignment's record."""
    folder, files = arguments.out / "vectors", unaligned_files(arguments)
    if arguments.pretrained:
        recipe: dict[str, Any] = {"pretrained": {code: path.name for code, path in files.items()}}
        shared_space.claim(folder, recipe)
    else:
        settings = SkipGramSettings(arguments.dimension, arguments.vector_epochs)
        texts = {code: shared_space.text_files(arguments.text, code) for code in files}
        names = {code: [path.name for path in paths] for code, paths in texts.items()}
        recipe = {"text": names, "pair_text": sorted(arguments.pair_text), **asdict(settings)}
        shared_space.claim(folder, recipe)
        for code, path in files.items():
            if not path.exists():
                own = sentences(arguments, code, ["train"]) if code in arguments.pair_text else []
                scored = sentences(arguments, code, ["dev", "test"])
                shared_space.write_trained(path, texts[code], own, scored, settings, arguments.threads)
    alignments = {
        name: shared_space.align_languages(files, "en", arguments.data_dir, AlignmentSettings(name), folder / name)
        for name in ALIGNERS
    }
    return {"recipe": recipe, "alignments": alignments}


def jobs(arguments: argparse.Namespace, method: str, seed: int) -> list[grid.Job]:
    """English training, and from it one fine-tuning for each scenario and language."""
    data, targets = {"data_dir": arguments.data_dir}, arguments.languages
    common = {"task": arguments.task, **data, **given_fields(arguments), "method": method, "seed": seed}
    vectors = arguments.out / "vectors" / arguments.aligner
    english = {**common, "preset": f"dalli-{method}" if arguments.dalli_rates else method, "vectors": str(vectors)}
    name = f"{method}-multinli-seed{seed}"

    def on_xnli(scenario: str, languages: list[str]) -> dict[str, Any]:
        return {**data, "scenario": scenario, "languages": languages, "sample": arguments.sample}

    def on_english(source: str) -> list[dict[str, Any]]:
        named = (each.split("-") for each in arguments.english_tests)
        return [{**data, "corpus_name": source, "split": split} for each, split in named if each == source]

    def fine_tuned(scenario: str, language: str, tests: list[dict[str, Any]]) -> grid.Job:
        own = {"scenario": scenario, "train_languages": [language], "epochs": arguments.tuning_epochs}
        training = {**common, **FINE_TUNING, **own, "continue_from": str(arguments.out / name)}
        return grid.Job(f"{method}-{scenario}-{language}-seed{seed}", training, tests)

    untuned = [on_xnli("transfer", ["en", *targets]), on_xnli("translate-test", targets), on_xnli("cross", targets)]
    planned = [grid.Job(name, english, [*untuned, *on_english("multinli")], keep_weights=True)]
    if snli_tests(arguments):
        planned.append(grid.Job(f"{method}-snli-seed{seed}", {**english, "corpus": "snli"}, on_english("snli")))
    translated = [] if arguments.translated_dev else [on_xnli("translate-test", targets)]
    planned.append(fine_tuned("transfer", "en", [on_xnli("transfer", ["en"]), *translated]))
    for scenario in SCENARIOS if arguments.translated_dev else ("transfer", "cross"):
        planned += [fine_tuned(scenario, code, [on_xnli(scenario, [code])]) for code in targets]
    return planned


def run(arguments: argparse.Namespace) -> None:
    if load_task(arguments.task).benchmark != "xnli":
        raise InputError(f'these tables are of XNLI\'s data, so the task {arguments.task} needs extends = "xnli".')
    planned = [job for seed in arguments.seeds for method in arguments.method for job in jobs(arguments, method, seed)]
    planned = grid.share_of(planned, *arguments.shard)
    if arguments.dry_run or not planned:
        aligned = [
            arguments.out / "vectors" / name / f"{code}.vec" for name in ALIGNERS for code in arguments.languages
        ]
        for path in [*unaligned_files(arguments).values(), *aligned]:
            print(f"{path} ({'made' if path.exists() else 'new'})")
        print(grid.format_plan(planned, arguments.out))
        return
    vectors = make_vectors(arguments)
    results = grid.run_grid(planned, arguments.out, arguments.drop_weights)
    if arguments.results:
        keep_results(results, arguments.results)
        write_json(arguments.results / "vectors.json", vectors)
    print(format_dissertation(vectors["alignments"], results))


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)

    def flag(name: str, meaning: str, **options: Any) -> None:
        parser.add_argument(name, help=meaning + " (default: %(default)s)" * ("default" in options), **options)

    def names(name: str, meaning: str, choices: tuple[str, ...], default: str) -> None:
        flag(name, meaning, type=name_list(choices), default=default, metavar="A,B,...")

    source = parser.add_mutually_exclusive_group()
    source.add_argument("--text", type=Path, default="data/text", metavar="DIR", help="default: %(default)s")
    source.add_argument("--pretrained", type=Path, metavar="DIR", help="unaligned vectors, in place of --text")
    flag("--out", "for the vectors and runs", type=Path, default="runs/lexical", metavar="DIR")
    flag("--data-dir", "where data is kept or fetched to", default="data", metavar="DIR")
    flag("--results", "also write each small result file here", type=Path, metavar="DIR")
    flag("--dry-run", "list the work and its state, and stop", action="store_true")
    flag("--drop-weights", "delete the weights of scored runs that no other continues", action="store_true")
    flag("--task", "xnli, or a task file that extends it", default="xnli", metavar="TASK")
    add_shard_flag(parser)
    flag("--seeds", "of the classifiers", type=number_list, default="1", metavar="A,B,...")
    flag("--sample", "test on N XNLI pairs a language", type=int, metavar="N")
    names("--languages", "besides English", MUSE_LANGUAGES, ",".join(MUSE_LANGUAGES))
    names("--method", "the classifiers", LEXICAL_METHODS, ",".join(LEXICAL_METHODS))
    names("--english-tests", f"for Table 4.4, of {', '.join(ENGLISH_TESTS)}", ENGLISH_TESTS, "snli-test,multinli-dev")
    pair_text = {"type": name_list(("en", *MUSE_LANGUAGES)), "metavar": "A,B,..."}
    flag("--pair-text", "add these languages' training pairs to their text", default="en", **pair_text)
    flag("--dimension", "of the vectors", type=int, default=SkipGramSettings.dimension, metavar="N")
    flag("--vector-epochs", "passes over the text", type=int, default=SkipGramSettings.epochs, metavar="N")
    flag("--threads", "that train vectors; only 1 is repeatable", type=int, metavar="N")
    flag("--aligner", "whose vectors the classifiers use", choices=ALIGNERS, default=AlignmentSettings.method)
    flag("--dalli-rates", "train in English with the dalli-* presets", action="store_true")
    flag("--tuning-epochs", "passes over XNLI dev", type=int, default=5, metavar="N")
    translated = "fine-tune for translate-test on the translated dev pairs, or else on the English ones"
    flag("--translated-dev", translated, action=argparse.BooleanOptionalAction, default=True)
    add_field_flags(parser.add_argument_group("settings"), Settings, only=["epochs", "batch_size", "hidden_size"])
    add_field_flags(parser.add_argument_group("execution"), Execution)
    return parser


def main(argv: list[str] | None = None) -> int:
    arguments = parser().parse_args(argv)
    return run_guarded(lambda: run(arguments))


if __name__ == "__main__":
    raise SystemExit(main())
