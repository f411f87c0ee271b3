"""Check the claims of Qi et al. (2022) and Dalli (2020): train what settles them, and write a page of verdicts.

    python experiments/reproduce.py --dry-run            every run, with its time and disk on this machine
    python experiments/reproduce.py --hours 3            the runs that settle the most claims first
    python experiments/reproduce.py --tables 3,9         all the runs of these tables
    python experiments/reproduce.py --judge DIR --json   no training: the verdicts from the results under DIR

The same command resumes. A run's weights are deleted once it is scored. The page is OUT/reproduction.html, .md and
.tex. Dalli's claims are judged here from the results of run_lexical.py --dalli-rates.
"""

import argparse
import json
import math
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from experiments.reproduction.claims import chosen_claims, read_claims
from experiments.reproduction.evidence import Evidence, read_evidence
from experiments.reproduction.page import page_files, write_page
from experiments.reproduction.plan import SAMPLE_ON_A_CPU, Plan, default_sample
from experiments.reproduction.tables import count_verdicts, verdict_table
from experiments.reproduction.training import Reproduction
from experiments.reproduction.verdicts import NOT_RUN, Verdict, judge
from experiments.runner.command_line import number_list
from pct_tf.cli.main import run_guarded
from pct_tf.cli.options import add_field_flags
from pct_tf.errors import InputError
from pct_tf.progress import notice
from pct_tf.report.formats import text_table
from pct_tf.tasks.settings import DEFAULT_MODEL, Execution, Settings

DEFAULT_OUT = Path("runs", "reproduce")


def run(arguments: argparse.Namespace) -> None:
    started = time.monotonic()
    _check(arguments)
    known = read_claims(arguments.model)
    claims, writes_page = chosen_claims(known, arguments.tables), bool(arguments.out or not arguments.judge)
    arguments.out = out = arguments.out or DEFAULT_OUT
    paths = page_files(out) if writes_page else []

    def verdicts_of(evidence: Evidence) -> list[Verdict]:
        verdicts = [judge(claim, evidence) for claim in claims]
        if writes_page:
            write_page(verdicts, evidence, arguments.model, out)
        return verdicts

    if arguments.judge:
        evidence = read_evidence(arguments.judge)
    else:
        evidence = read_evidence(out) if out.exists() else Evidence([], [], {})
        arguments.sample = arguments.sample or default_sample(arguments, evidence)
        if not (plan := Plan(arguments, claims, known)).jobs:
            raise InputError(
                "this script trains none of these claims' runs. To judge stored results, pass --judge DIR."
            )
        reproduction = Reproduction(plan, evidence, started)
        print(reproduction.describe(), end="\n\n", file=sys.stderr if arguments.json else sys.stdout, flush=True)
        if arguments.dry_run:
            return
        reproduction.run(after_each=verdicts_of)
        evidence = reproduction.evidence

    verdicts = verdicts_of(evidence)
    if arguments.json:
        print(json.dumps([each.to_json() for each in verdicts], indent=1, ensure_ascii=False))
    else:
        judged = [each for each in verdicts if each.verdict != NOT_RUN]
        print(*[text_table(verdict_table(judged))] * bool(judged), count_verdicts(verdicts), sep="\n\n")
    if paths:
        notice(f"the page is {paths[0]}, with {paths[1].name} and {paths[2].name} beside it.")


def _check(arguments: argparse.Namespace) -> None:
    if arguments.hours is not None and not 0 < arguments.hours < math.inf:
        raise InputError(f"--hours must be above 0, not {arguments.hours:g}.")
    if arguments.sample is not None and arguments.sample < 1:
        raise InputError(f"--sample must be at least 1, not {arguments.sample}.")
    if arguments.judge and (arguments.hours or arguments.dry_run):
        raise InputError("--judge trains nothing, so it takes neither --hours nor --dry-run.")
    if arguments.json and arguments.dry_run:
        raise InputError("--json prints verdicts, and --dry-run gives none. Use --judge DIR --json.")


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("--hours", type=float, metavar="H", help="stop after about this long (default: when every run is done)")
    add("--dry-run", action="store_true", help="print the plan, and stop")
    add("--judge", type=Path, metavar="DIR", help="give the verdicts from the results under DIR; with --out, the page")
    add("--json", action="store_true", help="print the verdicts as a JSON list")
    add("--tables", metavar="A,B,...", help="only the claims of these, such as 1,3,figure3 (default: all)")
    add("--out", type=Path, metavar="DIR", help=f"for the runs and the page (default: {DEFAULT_OUT})")
    add("--data-dir", default="data", metavar="DIR", help="where data is kept or fetched to (default: data)")
    add("--seeds", type=number_list, default="1,2,3,4,5", metavar="A,B,...", help="default: 1,2,3,4,5")
    sample = f"as the runs in --out; else all, or {SAMPLE_ON_A_CPU} with --hours on a CPU"
    add("--sample", type=int, metavar="N", help=f"test on N pairs a language (default: {sample})")
    add("--max-train", type=int, metavar="N", help="train the full-shot runs on a sample of N pairs")
    add("--model", default=DEFAULT_MODEL, metavar="NAME", help="in the place of XLM-R base, and with no large model")
    add_field_flags(parser.add_argument_group("for the runs that have not begun"), Settings, only=["precision"])
    add_field_flags(parser.add_argument_group("execution"), Execution)
    arguments = parser.parse_args(argv)
    return run_guarded(lambda: run(arguments))


if __name__ == "__main__":
    raise SystemExit(main())
