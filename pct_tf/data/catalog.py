"""The public data sets: their files, addresses, hashes and official sizes."""

import json
from dataclasses import dataclass
from importlib import resources

SPLITS = ("train", "dev", "test")
SHOTS = (1, 2, 4, 8, 16, 32, 64, 128, 256)
MUSE_PARTS = {"train": "0-5000", "test": "5000-6500"}
MUSE_LANGUAGES = ("fr", "es", "de", "el", "bg", "ru")
# Russian is no language of the European Parliament.
EUROPARL_LANGUAGES = ("en", "fr", "es", "de", "el", "bg")

# Rows of a language, those without a label among them.
OFFICIAL_ROWS = {
    "xnli": {"train": 392_702, "dev": 2_490, "test": 5_010},
    "pawsx": {"train": 49_401, "dev": 2_000, "test": 2_000},
    "snli": {"train": 550_152, "dev": 10_000, "test": 10_000},
    "multinli": {"train": 392_702, "dev": 10_000, "test": 10_000},
}

HUB_FOLDERS = {"xnli": "xnli", "pawsx": "paws-x"}
HUB_SPLITS = {"train": "train", "dev": "validation", "test": "test"}
_HUB_DATA_SETS = {
    "xnli": ("facebook/xnli", "b8dd5d7af51114dbda02c0e3f6133f332186418e"),
    "pawsx": ("google-research-datasets/paws-x", "4cd8187c404bda33cb1f62b49b001115862acf37"),
}
_FEW_SHOT = "https://raw.githubusercontent.com/mprompting/xlmrprompt/39aed8fa0bbb934a2ef60569c016f25bcb66c387"


@dataclass(frozen=True)
class Remote:
    """A file to download, and its path under the data folder."""

    path: str
    url: str
    sha256: str | None = None
    # For a file on the Hugging Face hub: its repository, name and revision.
    on_hub: tuple[str, str, str] | None = None


XNLI = Remote(
    "XNLI-1.0.zip",
    "https://dl.fbaipublicfiles.com/XNLI/XNLI-1.0.zip",
    "4ba1d5e1afdb7161f0f23c66dc787802ccfa8a25a3ddd3b165a35e50df346ab1",
)
XNLI_MT = Remote(
    "XNLI-MT-1.0.zip",
    "https://dl.fbaipublicfiles.com/XNLI/XNLI-MT-1.0.zip",
    "f732517ba2fb1d550e9f3c2aabaef6017c91ee2dcec90e878f138764d224db05",
)
MULTINLI = Remote(
    "multinli_1.0.zip",
    "https://cims.nyu.edu/~sbowman/multinli/multinli_1.0.zip",
    "049f507b9e36b1fcb756cfd5aeb3b7a0cfcb84bf023793652987f7e7e0957822",
)
SNLI = Remote(
    "snli_1.0.zip",
    "https://nlp.stanford.edu/projects/snli/snli_1.0.zip",
    "afb3d70a5af5d8de0d9d81e2637e0fb8c22d1235c2749d83125ca43dab0dbd3e",
)
PAWSX = Remote(
    "x-final.tar.gz",
    "https://storage.googleapis.com/paws/pawsx/x-final.tar.gz",
    "4146db499101d66e68ae4c8ed3cf9dadecd625f44b7d8cf3d4a0fe93afc4fd9f",
)
# For each benchmark, the official archive that holds all that we otherwise take from the hub.
ARCHIVES = {"xnli": XNLI_MT, "pawsx": PAWSX}


def hub_file(benchmark: str, language: str, split: str) -> Remote:
    """A Parquet file at a fixed revision. The hub states its hash when it is asked for the file."""
    name = f"{language}/{HUB_SPLITS[split]}-00000-of-00001.parquet"
    repository, revision = _HUB_DATA_SETS[benchmark]
    url = f"hf://datasets/{repository}@{revision}/{name}"
    return Remote(f"{HUB_FOLDERS[benchmark]}/{name}", url, on_hub=(repository, name, revision))


def few_shot_file(split: str, language: str, shots: int) -> Remote:
    stem = f"en/{split}_split" if language == "en" else f"rest/{split}_split,{language}"
    name = f"{split}/{stem},{shots}.jsonl"
    hashes = json.loads(resources.files(__package__).joinpath("few_shot_hashes.json").read_text())
    return Remote(f"xnli-fewshot/{name}", f"{_FEW_SHOT}/common_datasets/{name}", hashes.get(name))


def dictionary_file(source: str, target: str, part: str) -> Remote:
    name = f"{source}-{target}.{MUSE_PARTS[part]}.txt"
    return Remote(f"muse/{name}", f"https://dl.fbaipublicfiles.com/arrival/dictionaries/{name}")


def fasttext_file(language: str) -> Remote:
    name = f"wiki.{language}.align.vec"
    return Remote(f"fasttext/{name}", f"https://dl.fbaipublicfiles.com/fasttext/vectors-aligned/{name}")


def europarl_archive(language: str) -> Remote:
    """Each archive holds a language beside English, and the French one has the most English."""
    name = f"{'fr' if language == 'en' else language}-en.tgz"
    return Remote(f"europarl/{name}", f"https://www.statmt.org/europarl/v7/{name}")
