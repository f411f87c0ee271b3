"""`pct vectors train|align|evaluate`. No TensorFlow."""

import argparse
import json
from dataclasses import asdict, fields
from pathlib import Path

from pct_tf.cli.options import refuse_existing
from pct_tf.word_vectors.alignment import ALIGNERS, AlignmentSettings, align
from pct_tf.word_vectors.dictionary import read_dictionary
from pct_tf.word_vectors.procrustes import REFINEMENTS
from pct_tf.word_vectors.rcsls import STEPS
from pct_tf.word_vectors.retrieval import evaluate_retrieval
from pct_tf.word_vectors.skipgram import SkipGramSettings, train_vectors
from pct_tf.word_vectors.vector_files import check_destination, read_vectors, write_vectors
from pct_tf.word_vectors.vectors import MAX_WORDS

SKIP_GRAM_HELP = {
    "dimension": "numbers in a vector",
    "epochs": "passes over the text",
    "window": "words of context on each side",
    "min_count": "leave out words that occur less often",
    "max_words": "keep this many of the most frequent words",
    "seed": "fixes the result, with --threads 1",
}


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(metavar="ACTION", required=True)

    train = actions.add_parser("train", help="train fastText skip-gram vectors for one language")
    train.add_argument("text", nargs="+", type=Path, metavar="TEXT", help="text, plain, gzipped or zipped")
    _add_destination(train)
    for field in fields(SkipGramSettings):
        help_text = f"{SKIP_GRAM_HELP[field.name]} (default: %(default)s)"
        train.add_argument(f"--{field.name.replace('_', '-')}", type=int, default=field.default, help=help_text)
    train.add_argument("--threads", type=int, help="default: one for each core")
    train.set_defaults(handler=_train)

    aligner = actions.add_parser("align", help="map the source vectors into the target's space")
    _add_tables(aligner)
    _add_destination(aligner)
    aligner.add_argument("--method", choices=ALIGNERS, default=AlignmentSettings.method, help="default: %(default)s")
    aligner.add_argument(
        "--rounds", type=int, help=f"refinements of Procrustes (default: {REFINEMENTS}), or steps of RCSLS ({STEPS})"
    )
    aligner.add_argument("--constrained", action="store_true", help="RCSLS: clip the mapping's singular values at 1")
    aligner.set_defaults(handler=_align)

    evaluate = actions.add_parser("evaluate", help="score aligned vectors by word translation")
    _add_tables(evaluate)
    evaluate.set_defaults(handler=_evaluate)


def _add_destination(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="a .vec or .vec.gz file to write")
    parser.add_argument("--overwrite", action="store_true", help="replace FILE if it exists")


def _add_tables(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", type=Path, metavar="SOURCE", help="a .vec, .vec.gz, .vec.zip or .bin file")
    parser.add_argument("target", type=Path, metavar="TARGET", help="the same for the other language")
    parser.add_argument(
        "--dictionary", type=Path, required=True, metavar="FILE", help="a source word and its translation on each line"
    )
    parser.add_argument(
        "--max-words", type=int, default=MAX_WORDS, help="read this many words of each table (default: %(default)s)"
    )
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def _check_out(arguments: argparse.Namespace) -> None:
    refuse_existing(arguments.out, arguments.overwrite)
    check_destination(arguments.out)


def _train(arguments: argparse.Namespace) -> None:
    settings = SkipGramSettings(**{field.name: getattr(arguments, field.name) for field in fields(SkipGramSettings)})
    _check_out(arguments)
    vectors = train_vectors(arguments.text, settings, arguments.threads)
    write_vectors(vectors, arguments.out)
    print(f"wrote {len(vectors):,} vectors of {vectors.dimension} dimensions to {arguments.out}")


def _align(arguments: argparse.Namespace) -> None:
    settings = AlignmentSettings(arguments.method, arguments.rounds, arguments.constrained)
    dictionary = read_dictionary(arguments.dictionary)
    _check_out(arguments)
    source, target = (read_vectors(path, arguments.max_words) for path in (arguments.source, arguments.target))
    mapped, record = align(source, target, dictionary, settings)
    write_vectors(mapped, arguments.out)
    if arguments.json:
        print(json.dumps(record))
        return
    print(f"{record['pairs_used']:,} of the dictionary's {record['pairs']:,} pairs have vectors")
    if settings.method == "procrustes":
        print(f"kept round {record['chosen_round']}, with a mean cosine of {max(record['criteria']):.3f}")
    else:
        losses = record["losses"]
        print(f"the loss went from {losses[0]:.4f} to {losses[-1]:.4f} in {len(losses) - 1} steps")
    print(f"wrote {len(mapped):,} mapped vectors to {arguments.out}")


def _evaluate(arguments: argparse.Namespace) -> None:
    dictionary = read_dictionary(arguments.dictionary)
    source, target = (read_vectors(path, arguments.max_words) for path in (arguments.source, arguments.target))
    result = evaluate_retrieval(source, target, dictionary)
    if arguments.json:
        print(json.dumps(asdict(result)))
        return
    print(f"{'':<17}" + "".join(f"{rank:>7}" for rank in result.csls))
    for name, precision in (("nearest neighbour", result.nearest_neighbour), ("CSLS", result.csls)):
        print(f"{name:<17}" + "".join(f"{100 * value:7.1f}" for value in precision.values()))
    print(f"coverage {result.coverage:.1%}: {result.covered:,} of {result.words:,} source words are scored")
