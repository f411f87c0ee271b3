"""Tables 4.2 and 4.4 to 4.8 of Dalli (2020): aligned word vectors, and two classifiers in three scenarios.

    python experiments/run_lexical.py                    his way: vectors trained on Europarl, which is fetched
    python experiments/run_lexical.py --variant merged   or mixed: one table for all languages, as in his section 4.1
    python experiments/run_lexical.py --pretrained       from fastText's vectors, which are fetched
    python experiments/run_lexical.py --pieces           our default models through the same scenarios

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
from experiments.dissertation.floor import floors
from experiments.dissertation.tables import VARIANTS, format_dissertation
from experiments.runner import grid
from experiments.runner.command_line import add_shard_flag, name_list, number_list
from experiments.runner.experiment import keep_results
from pct_tf.cli.main import run_guarded
from pct_tf.cli.options import add_field_flags, given_fields
from pct_tf.data.benchmarks import load_corpus, load_split
from pct_tf.data.catalog import EUROPARL_LANGUAGES, MUSE_LANGUAGES, fasttext_file
from pct_tf.data.fetching import benchmark_languages, europarl_text, obtain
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
# For --no-dalli-rates.
OUR_RATES = {"optimizer": "adam", "learning_rate": 1e-3, "dropout": 0.1, "epochs": 10}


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
    """Name each language's table. One with no text of the user's and no Europarl takes fastText's."""
    languages, folder = ["en", *arguments.languages], arguments.out / "vectors" / "unaligned"
    if isinstance(arguments.pretrained, Path):
        files = vector_files(arguments.pretrained, "en")
        if missing := [code for code in languages if code not in files]:
            raise InputError(f"{arguments.pretrained} has no vectors for {', '.join(missing)}. Check --languages.")
        return {code: files[code] for code in languages}
    files = {code: Path(arguments.data_dir, fasttext_file(code).path) for code in languages}
    have_text = [code for code in languages if code in EUROPARL_LANGUAGES or own_text(arguments, code)]
    return files if arguments.pretrained else files | {code: folder / f"{code}.vec" for code in have_text}


def own_text(arguments: argparse.Namespace, language: str) -> list[Path]:
    return shared_space.text_files(arguments.text or Path(arguments.data_dir, "text"), language)


def make_vectors(arguments: argparse.Namespace) -> dict[str, Any]:
    """Fetch, train and align what is missing, and give the recipe and every alignment's record."""
    folder, files, data_dir = arguments.out / "vectors", unaligned_files(arguments), Path(arguments.data_dir)
    if arguments.text and not arguments.text.is_dir():
        raise InputError(f"{arguments.text} is not a folder. Leave out --text, and Europarl is fetched.")
    settings, trained = SkipGramSettings(arguments.dimension, arguments.vector_epochs), folder / "unaligned"
    given = {code: path for code, path in files.items() if path.parent != trained}
    if given and len(given) < len(files) and settings.dimension != SkipGramSettings.dimension:
        raise InputError(f"{', '.join(given)} has no text, and fastText's vectors need --dimension 300.")
    if given and arguments.variant == "mixed":
        raise InputError(f"--variant mixed needs text in every language, and {', '.join(given)} has none.")
    for code in given if not isinstance(arguments.pretrained, Path) else ():
        obtain(fasttext_file(code), data_dir)
    texts = {code: own_text(arguments, code) or [europarl_text(data_dir, code)] for code in files if code not in given}
    recipe: dict[str, Any] = {"pretrained": {code: path.name for code, path in given.items()}, "constrained": True}
    if texts:
        names = {code: [path.name for path in paths] for code, paths in texts.items()}
        recipe |= {"text": names, "pair_text": sorted(arguments.pair_text), **asdict(settings)}
    shared_space.claim(folder, recipe)

    def train(out: Path, languages: list[str]) -> None:
        """The text holds no sentence of the NLI data, unless --pair-text adds the training ones."""
        added = [
            text for code in languages if code in arguments.pair_text for text in sentences(arguments, code, ["train"])
        ]
        splits = {
            code: ["dev", "test", *["train"] * (code == "en" and code not in arguments.pair_text)] for code in languages
        }
        left_out = [text for code in languages for text in sentences(arguments, code, splits[code])]
        paths = [path for code in languages for path in texts[code]]
        shared_space.write_trained(out, paths, added, left_out, settings, arguments.threads)

    for code in (code for code in texts if not files[code].exists()):
        train(files[code], [code])
    alignments = {
        name: shared_space.align_languages(
            files, "en", data_dir, AlignmentSettings(name, None, name == "rcsls"), folder / name
        )
        for name in ALIGNERS
    }
    if arguments.variant == "mixed" and not table_path(arguments).exists():
        train(table_path(arguments), list(texts))
    if arguments.variant == "merged" and not table_path(arguments).exists():
        shared_space.write_merged(vector_files(folder / arguments.aligner, "en").values(), table_path(arguments))
    return {"recipe": recipe, "alignments": alignments}


def table_path(arguments: argparse.Namespace) -> Path:
    return arguments.out / "vectors" / (f"{arguments.variant}.vec" if arguments.variant else arguments.aligner)


def jobs(arguments: argparse.Namespace, method: str, seed: int) -> list[grid.Job]:
    """English training, and from it one fine-tuning for each scenario and language."""
    data, targets = {"data_dir": arguments.data_dir}, arguments.languages
    common = {"task": arguments.task, **data, **given_fields(arguments), "method": method, "seed": seed}
    english = {**common, "preset": method}
    system = f"matching-{method}"
    if not arguments.pieces:
        rates = {} if arguments.dalli_rates else OUR_RATES
        english = {**rates, **common, "preset": f"dalli-{method}", "vectors": str(table_path(arguments))}
        system = "-".join(filter(None, [method, arguments.variant, "our-rates" * bool(rates)]))
    name = f"{system}-multinli-seed{seed}"

    def on_xnli(scenario: str, languages: list[str]) -> dict[str, Any]:
        return {**data, "scenario": scenario, "languages": languages, "sample": arguments.sample}

    def on_english(source: str) -> list[dict[str, Any]]:
        named = (each.split("-") for each in arguments.english_tests)
        return [{**data, "corpus_name": source, "split": split} for each, split in named if each == source]

    def fine_tuned(scenario: str, language: str, tests: list[dict[str, Any]]) -> grid.Job:
        own = {
            "scenario": scenario,
            "train_languages": [language],
            "epochs": arguments.tuning_epochs,
            "max_train": None,
        }
        training = {**common, **FINE_TUNING, **own, "continue_from": str(arguments.out / name)}
        return grid.Job(f"{system}-{scenario}-{language}-seed{seed}", training, tests)

    in_transfer = benchmark_languages("xnli") if arguments.pieces else ["en", *targets]
    untuned = [on_xnli(each, in_transfer if each == "transfer" else targets) for each in arguments.scenarios]
    planned = [grid.Job(name, english, [*untuned, *on_english("multinli")], keep_weights=True)]
    if snli_tests(arguments):
        planned.append(grid.Job(f"{system}-snli-seed{seed}", {**english, "corpus": "snli"}, on_english("snli")))
    in_english = "translate-test" in arguments.scenarios and not arguments.translated_dev
    planned.append(
        fine_tuned("transfer", "en", [on_xnli("transfer", ["en"]), *[on_xnli("translate-test", targets)] * in_english])
    )
    for scenario in (each for each in arguments.scenarios if each != "translate-test" or arguments.translated_dev):
        planned += [fine_tuned(scenario, code, [on_xnli(scenario, [code])]) for code in targets]
    return planned


def run(arguments: argparse.Namespace) -> None:
    arguments.english_tests = [name for name in arguments.english_tests if name != "none"]
    if arguments.pieces and arguments.variant:
        raise InputError("--variant is for tables of words, and --pieces has none.")
    if load_task(arguments.task).benchmark != "xnli":
        raise InputError(f'these tables are of XNLI\'s data, so the task {arguments.task} needs extends = "xnli".')
    planned = [job for seed in arguments.seeds for method in arguments.method for job in jobs(arguments, method, seed)]
    planned = grid.share_of(planned, *arguments.shard)
    if arguments.dry_run or not planned:
        aligned = [
            arguments.out / "vectors" / name / f"{code}.vec" for name in ALIGNERS for code in arguments.languages
        ]
        for path in [*unaligned_files(arguments).values(), *aligned] if not arguments.pieces else []:
            print(f"{path} ({'made' if path.exists() else 'new'})")
        print(grid.format_plan(planned, arguments.out))
        return
    about = {
        "format_version": 1,
        "languages": arguments.languages,
        **({} if arguments.pieces else make_vectors(arguments)),
    }
    tested = {
        each["scenario"]: each["languages"]
        for job in reversed(planned)
        for each in job.evaluations
        if "scenario" in each
    }
    task = load_task(arguments.task)
    about["floors"] = {
        name: floors(task, arguments.data_dir, name, codes, arguments.sample) for name, codes in tested.items()
    }
    results = grid.run_grid(planned, arguments.out, arguments.drop_weights)
    for folder in filter(None, [arguments.out, arguments.results]):
        folder.mkdir(parents=True, exist_ok=True)
        write_json(
            folder / "-".join(filter(None, [arguments.variant, arguments.pieces and "pieces", "vectors.json"])), about
        )
    if arguments.results:
        keep_results(results, arguments.results)
    print(format_dissertation(about, results))


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)

    def flag(name: str, meaning: str, **options: Any) -> None:
        parser.add_argument(name, help=meaning + " (default: %(default)s)" * ("default" in options), **options)

    def names(name: str, meaning: str, choices: tuple[str, ...], default: str) -> None:
        flag(name, meaning, type=name_list(choices), default=default, metavar="A,B,...")

    source = parser.add_mutually_exclusive_group()
    source.add_argument("--text", type=Path, metavar="DIR", help="of NAME.LANGUAGE.txt[.gz] (default: DATA_DIR/text)")
    source.add_argument(
        "--pretrained", type=Path, nargs="?", const=True, metavar="DIR", help="start from these vectors, or fastText's"
    )
    source.add_argument("--pieces", action="store_true", help="train our default models, which need no vectors")
    flag("--variant", "one table for all languages: the aligned ones appended, or one of mixed text", choices=VARIANTS)
    names("--scenarios", "to fine-tune and test in", SCENARIOS, ",".join(SCENARIOS))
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
    names(
        "--english-tests",
        f"for Table 4.4, of {', '.join(ENGLISH_TESTS)}; or none",
        (*ENGLISH_TESTS, "none"),
        "snli-test,multinli-dev",
    )
    pair_text = {"type": name_list(("en", *MUSE_LANGUAGES)), "metavar": "A,B,..."}
    flag("--pair-text", "add these languages' training pairs to their text", default=[], **pair_text)
    flag("--dimension", "of the vectors", type=int, default=SkipGramSettings.dimension, metavar="N")
    flag("--vector-epochs", "passes over the text", type=int, default=SkipGramSettings.epochs, metavar="N")
    flag("--threads", "that train vectors; only 1 is repeatable", type=int, metavar="N")
    flag("--aligner", "whose vectors the classifiers use", choices=ALIGNERS, default=AlignmentSettings.method)
    flag(
        "--dalli-rates",
        "train by his rates, or else by Adam at 0.001",
        action=argparse.BooleanOptionalAction,
        default=True,
    )
    flag("--tuning-epochs", "passes over XNLI dev", type=int, default=5, metavar="N")
    translated = "fine-tune for translate-test on the translated dev pairs, or else on the English ones"
    flag("--translated-dev", translated, action=argparse.BooleanOptionalAction, default=True)
    add_field_flags(
        parser.add_argument_group("settings"),
        Settings,
        only=["model", "max_train", "epochs", "batch_size", "hidden_size"],
    )
    add_field_flags(parser.add_argument_group("execution"), Execution)
    return parser


def main(argv: list[str] | None = None) -> int:
    arguments = parser().parse_args(argv)
    return run_guarded(lambda: run(arguments))


if __name__ == "__main__":
    raise SystemExit(main())
