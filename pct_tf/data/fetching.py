"""Data sets by name: what each consists of, and getting what a data folder lacks."""

import gzip
import shutil
import tarfile
import zlib
from pathlib import Path

from pct_tf.data import catalog, locations
from pct_tf.data.catalog import Remote
from pct_tf.data.download import download, file_hash
from pct_tf.errors import InputError, Unavailable, unknown
from pct_tf.progress import notice
from pct_tf.storage import replacing
from pct_tf.tasks.languages import normalize_language
from pct_tf.tasks.task_file import load_task

DATA_SETS = {
    "xnli": "XNLI dev and test in 15 languages, and the English training pairs",
    "xnli-mt": "machine translations of XNLI's training pairs, and of dev and test into English",
    "xnli-fewshot": "the few-shot splits of Zhao and Schütze (2021)",
    "pawsx": "PAWS-X dev and test in 7 languages, and the English training pairs",
    "multinli": "MultiNLI",
    "snli": "SNLI",
    "muse": f"MUSE dictionaries between English and {', '.join(catalog.MUSE_LANGUAGES)}",
    "fasttext": "fastText's aligned Wikipedia vectors of English and those six languages, several GB each",
    "europarl": f"Europarl 7 as plain text in {', '.join(catalog.EUROPARL_LANGUAGES)}",
}


def benchmark_languages(benchmark: str) -> list[str]:
    return list(load_task(benchmark).prompt().templates)


def fetch(name: str, data_dir: str | Path) -> list[Path]:
    """Download the files of a data set that the folder lacks, check the others, and return the paths of all."""
    if name not in DATA_SETS:
        raise unknown("data set", name, DATA_SETS)
    folder, paths = Path(data_dir).expanduser(), []
    if name == "europarl":
        return [europarl_text(folder, language) for language in catalog.EUROPARL_LANGUAGES]
    for remote in _remotes(name):
        if remote.on_hub and not (folder / remote.path).exists() and (folder / catalog.ARCHIVES[name].path).exists():
            remote = catalog.ARCHIVES[name]
        path = folder / remote.path
        if path not in paths and path.exists() and remote.sha256 and file_hash(path) != remote.sha256:
            raise InputError(f"{path} is not the published file: its SHA-256 differs. Delete it and fetch again.")
        paths.append(from_hub_or_archive(name, remote, folder) if remote.on_hub else download(remote, folder))
    return list(dict.fromkeys(paths))


def from_hub_or_archive(benchmark: str, remote: Remote, data_dir: Path) -> Path:
    """The path of one of the hub's files or, if the hub does not give it, of the benchmark's official archive."""
    try:
        return obtain(remote, data_dir)
    except Unavailable as of_hub:
        notice(f"{of_hub} The official archive is tried instead.")
        try:
            return download(catalog.ARCHIVES[benchmark], data_dir)
        except Unavailable as of_archive:
            raise Unavailable(f"{of_hub} The official archive failed too: {of_archive}") from of_archive


def obtain(remote: Remote, data_dir: Path) -> Path:
    """The path of one file, which is downloaded if the folder lacks it."""
    if not (data_dir / remote.path).exists():
        notice(f"{data_dir} lacks {remote.path}, so it is being downloaded.")
    return download(remote, data_dir)


def dictionary_path(data_dir: str | Path, source: str, target: str, part: str) -> Path:
    """A MUSE dictionary: `train` has the 5,000 commonest source words, and `test` the next 1,500."""
    if part not in catalog.MUSE_PARTS:
        raise unknown("part of a dictionary", part, catalog.MUSE_PARTS)
    codes = [normalize_language(source), normalize_language(target)]
    if not all(code.isalpha() for code in codes) or codes[0] == codes[1]:
        raise InputError(f"a dictionary needs two different language codes, not {source!r} and {target!r}.")
    return obtain(catalog.dictionary_file(codes[0], codes[1], part), Path(data_dir).expanduser())


def europarl_text(data_dir: Path, language: str) -> Path:
    """Give the path of a language's Europarl, a sentence a line. If it is missing, fetch its archive and unpack it."""
    if not (path := data_dir / "text" / f"europarl.{language}.txt.gz").exists():
        archive = obtain(catalog.europarl_archive(language), data_dir)
        path.parent.mkdir(exist_ok=True)
        try:
            with tarfile.open(archive) as members, replacing(path) as partial, gzip.open(partial, "wb", 1) as text:
                # All names are read first, which finds an archive that was cut short.
                (member,) = (
                    each for each in members.getmembers() if each.isfile() and each.name.endswith(f"-en.{language}")
                )
                shutil.copyfileobj(members.extractfile(member), text)  # type: ignore[arg-type]
        except (tarfile.TarError, EOFError, gzip.BadGzipFile, zlib.error, ValueError) as error:
            raise InputError(
                f"{archive} is damaged, or lacks the {language} text. Delete it and fetch again."
            ) from error
    return path


def _remotes(name: str) -> list[Remote]:
    if name in catalog.HUB_FOLDERS:
        parts = [(language, split) for split in ("dev", "test") for language in benchmark_languages(name)]
        return list(dict.fromkeys(locations.benchmark_remote(name, *part) for part in [*parts, ("en", "train")]))
    if name == "xnli-fewshot":
        sizes = [("en", shots) for shots in catalog.SHOTS] + [(code, 16) for code in benchmark_languages("xnli")[1:]]
        return [catalog.few_shot_file(split, *size) for split in ("train", "dev") for size in sizes]
    if name == "fasttext":
        return list(map(catalog.fasttext_file, ("en", *catalog.MUSE_LANGUAGES)))
    if name == "muse":
        directions = [pair for code in catalog.MUSE_LANGUAGES for pair in (("en", code), (code, "en"))]
        return [catalog.dictionary_file(*pair, part) for pair in directions for part in catalog.MUSE_PARTS]
    return [{"xnli-mt": catalog.XNLI_MT, "multinli": catalog.MULTINLI, "snli": catalog.SNLI}[name]]
