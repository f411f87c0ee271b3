"""The three ways to test across languages. Each gives a pair table with a `group` to report each row under.

transfer        both sentences in the group's language
translate-test  both translated from the group's language into the source language
cross           the premise in the source language, the hypothesis in the group's
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from pct_tf.data import benchmarks, catalog, locations
from pct_tf.data.benchmarks import LanguageSplit, Split
from pct_tf.data.options import DEFAULT_OPTIONS, ReadOptions
from pct_tf.data.parallel import match_by_id, match_by_order, match_by_row_number, share_ids
from pct_tf.data.reader import count_rows, read_pairs
from pct_tf.data.samples import check_count, shuffled
from pct_tf.data.sources import Source
from pct_tf.data.table import stack, take
from pct_tf.errors import InputError, option, unknown
from pct_tf.progress import notice
from pct_tf.tasks.languages import normalize_language
from pct_tf.tasks.task import Task

SCENARIOS = ("transfer", "translate-test", "cross")

# While a scenario is built, each group's table has a column `key`: a number that translations of a pair share.
Groups = dict[str, pd.DataFrame]


def load_scenario(
    task: Task,
    data_dir: str | Path,
    split: str,
    scenario: str,
    languages: Sequence[str] | None = None,
    *,
    sample: int | None = None,
    sample_seed: int = 0,
    translations: Source | None = None,
    options: ReadOptions = DEFAULT_OPTIONS,
) -> Split:
    """A benchmark split in one scenario. `options` say how `translations` is read, and whether placeholders stay."""
    _check(scenario, sample)
    if translations is not None and scenario != "translate-test":
        raise InputError(f"a file of translations serves only {option('scenario', 'translate-test')}.")
    benchmark, folder = benchmarks.benchmark_of(task, split), Path(data_dir).expanduser()
    source, official = task.source_language, catalog.OFFICIAL_ROWS[benchmark][split]
    codes = _targets(benchmarks.chosen_languages(benchmark, languages), task, scenario)
    needed = {"transfer": codes, "cross": [source, *codes], "translate-test": [source]}[scenario]
    parts = benchmarks.load_languages(task, folder, split, needed, options.drop_placeholders)
    if scenario == "translate-test":
        table = _translations(task, folder, split, translations, options)
        groups = _by_group(table, codes if languages else [code for code in codes if (table["language"] == code).any()])
        rows = {code: LanguageSplit(pairs, len(pairs), True, 0) for code, pairs in groups.items()}
        whole = benchmarks.assemble(f"translated {benchmark} {split}", rows, official)
        groups = {code: _translated(parts[source], pairs, code, source) for code, pairs in groups.items()}
    else:
        whole = benchmarks.assemble(f"{benchmark} {split}", parts, official)
        groups = _with_keys(parts)
        if scenario == "cross":
            reference = groups.pop(source)
            for code, pairs in groups.items():
                if parts[source].has_ids or parts[code].has_ids:
                    by_id = parts[source].has_ids and parts[code].has_ids
                    matches = _row_matches(reference, pairs, by_id, code, source)
                else:
                    matches = match_by_row_number(reference, pairs, f"{code} with {source}")
                groups[code] = _crossed(reference, pairs, matches, code)
    return Split(
        _sampled(groups, sample, sample_seed, parallel=True),
        {code: whole.rows[code] for code in groups},
        {code: whole.official_rows[code] for code in groups},
    )


def scenario_from_table(
    table: pd.DataFrame,
    task: Task,
    scenario: str,
    languages: Sequence[str] | None = None,
    sample: int | None = None,
    sample_seed: int = 0,
) -> pd.DataFrame:
    """A user's test pairs in one scenario. For translate-test, `language` is what each row was translated from."""
    _check(scenario, sample)
    source, present = task.source_language, _group_names(table).unique().tolist()
    if scenario != "transfer" and (table["language"] != table["premise_language"]).any():
        raise InputError(
            f"{scenario} needs pairs in one language each. For mixed ones: {option('scenario', 'transfer')}."
        )
    asked = [name for code in languages or () for name in _named_groups(code, present)]
    codes = _targets(list(dict.fromkeys(asked)) or present, task, scenario)
    if scenario == "cross" and source not in present:
        raise InputError(f"the cross scenario takes its premises from {source}, and the file has no pair in it.")
    if scenario == "translate-test":
        notice(f"the file's sentences are taken to be in {source} already, and its languages to be their originals'.")
    groups = _by_group(table, codes)
    first = source if source in present else present[0]
    reference = _by_group(table, [first])[first]
    reference["key"] = reference.index
    parallel = True
    for code, pairs in groups.items():
        name = f"{code} with {first}"
        try:
            matches = (match_by_id if share_ids(reference, pairs) else match_by_order)(reference, pairs, name)
        except InputError:
            if scenario == "cross":
                raise
            matches, parallel = pairs.index.to_numpy(), False
        if scenario == "cross":
            groups[code] = _crossed(reference, pairs, matches, code)
        else:
            parallel = parallel and bool((matches >= 0).all())
            groups[code] = pairs.assign(key=np.where(matches >= 0, matches, len(reference) + pairs.index))
        if scenario == "translate-test":
            groups[code] = groups[code].assign(language=source, premise_language=source)
    return _sampled(groups, sample, sample_seed, parallel)


def _check(scenario: str, sample: int | None) -> None:
    if scenario not in SCENARIOS:
        raise unknown("scenario", scenario, SCENARIOS)
    if sample is not None:
        check_count(sample, option("sample"))


def _targets(codes: list[str], task: Task, scenario: str) -> list[str]:
    targets = [code for code in codes if scenario == "transfer" or code != task.source_language]
    if not targets:
        raise InputError(f"the {scenario} scenario needs pairs in a language other than {task.source_language}.")
    return targets


def _group_names(table: pd.DataFrame) -> pd.Series:
    same = table["language"] == table["premise_language"]
    return table["language"].where(same, table["premise_language"] + "-" + table["language"])


def _named_groups(code: str, present: list[str]) -> list[str]:
    """`en-fr` names that mixed group, and `fr` every group whose hypotheses are French."""
    if "-" in code and code.strip().lower() in present:
        return [code.strip().lower()]
    return [name for name in present if name.split("-")[-1] == normalize_language(code)] or [code]


def _by_group(table: pd.DataFrame, codes: list[str]) -> Groups:
    names = _group_names(table)
    groups = {code: take(table, (names == code).to_numpy()) for code in codes}
    missing = [code for code, pairs in groups.items() if pairs.empty]
    if missing or not groups:
        raise InputError(
            f"there is no pair in {', '.join(missing) or 'a language to test'}, only in {', '.join(names.unique())}. "
            f"Check {option('languages')}, and the file's language column."
        )
    return groups


def _with_keys(parts: dict[str, LanguageSplit]) -> Groups:
    """A pair's key is its row number, so that the archives and the hub's files give the same sample."""
    ids = pd.Index(pd.concat([part.pairs["pair_id"] for part in parts.values()]).unique())
    return {
        code: part.pairs.assign(
            key=ids.get_indexer(part.pairs["pair_id"]) if part.has_ids else part.pairs["pair_id"].astype("int64")
        )
        for code, part in parts.items()
    }


def _row_matches(reference: pd.DataFrame, pairs: pd.DataFrame, by_id: bool, code: str, source: str) -> np.ndarray:
    if by_id and share_ids(reference, pairs):
        return match_by_id(reference, pairs, f"{code} with {source}")
    return match_by_order(reference, pairs, f"{code} with {source}", prefix=True)


def _translations(task: Task, folder: Path, split: str, own: Source | None, options: ReadOptions) -> pd.DataFrame:
    if own is not None:
        return read_pairs(own, task, options)
    if task.benchmark != "xnli" or task.source_language != "en" or split == "train":
        raise InputError("only XNLI's dev and test sets come translated, into English. Give your own translations.")
    blob = benchmarks.official_blob(folder, locations.translations_file(split), catalog.XNLI_MT)
    return read_pairs(blob, task, replace(DEFAULT_OPTIONS, quoting="none"))


def _translated(original: LanguageSplit, pairs: pd.DataFrame, code: str, source: str) -> pd.DataFrame:
    reference = _with_keys({source: original})[source]
    matches = _row_matches(reference, pairs, original.has_ids, f"the translations from {code}", "the benchmark")
    return _joined(reference, pairs, matches, code, ["key", "pair_id", "language", "premise_language"])


def _crossed(reference: pd.DataFrame, pairs: pd.DataFrame, matches: np.ndarray, code: str) -> pd.DataFrame:
    return _joined(reference, pairs, matches, code, ["key", "pair_id", "premise", "premise_language"])


def _joined(
    reference: pd.DataFrame, pairs: pd.DataFrame, matches: np.ndarray, code: str, columns: list[str]
) -> pd.DataFrame:
    """The matched rows of `pairs`, in the reference's order and with its `columns`."""
    if lost := int((matches < 0).sum()):
        notice(f"{code}: left out {count_rows(lost)} whose id the source language lacks.")
    rows = np.argsort(matches, kind="stable")[lost:]
    own, theirs = take(pairs, rows), take(reference, matches[rows])
    if differing := int((own["label"] != theirs["label"]).sum()):
        notice(f"{code}: the label of {count_rows(differing)} is not the source language's. The {code} label is used.")
    return own.assign(**{name: theirs[name] for name in columns})


def _sampled(groups: Groups, sample: int | None, seed: int, parallel: bool) -> pd.DataFrame:
    if sample is not None:
        keys = {code: pairs["key"].to_numpy() for code, pairs in groups.items()}
        shared = np.array(sorted(set.intersection(*(set(own.tolist()) for own in keys.values()))), np.int64)
        for code, own in keys.items():
            # Pairs that every language has come first, so that all get the same ones.
            order = shuffled(own, seed)
            if parallel:
                order = order[np.argsort(~np.isin(own[order], shared), kind="stable")]
            groups[code] = take(groups[code], np.sort(order[:sample]))
    return stack([pairs.drop(columns="key").assign(group=code) for code, pairs in groups.items()])
