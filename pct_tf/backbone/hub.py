"""A model's files, from a folder or from the Hugging Face hub and its cache."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pct_tf.data.network import XetError, answered, hub_download, when_to_retry
from pct_tf.errors import InputError, Unavailable
from pct_tf.tasks.settings import DEFAULT_MODEL

TOKENIZER_JSON = "tokenizer.json"
# The main branch has only pytorch_model.bin; the hub's conversion to safetensors is this revision.
_REVISIONS = {"microsoft/infoxlm-large": "dfcde1348c1f1206ec09d2bb54ff42776ba33334"}
_WEIGHTS = ("model.safetensors", "model.safetensors.index.json")


def required_file(name: str, file: str) -> Path:
    if path := find_file(name, file):
        return path
    raise InputError(f"the model {name} has no {file}.")


def find_file(name: str, file: str) -> Path | None:
    """The file's path, after a download if the cache lacks it. None if the model has no such file."""
    if Path(name).is_dir():
        return Path(name, file) if Path(name, file).is_file() else None
    from huggingface_hub import errors, try_to_load_from_cache

    repository, _, revision = name.partition("@")
    version = revision or _REVISIONS.get(repository)
    try:
        cached, *weights = (try_to_load_from_cache(repository, each, revision=version) for each in (file, *_WEIGHTS))
        if isinstance(cached, str):
            return Path(cached)
        # The cache also marks a file that the hub lacked. A model with no weights is asked for again: it may get them.
        if cached is not None and any(isinstance(path, str) for path in weights):
            return None
        return hub_download(repository, file, version)
    except errors.HFValidationError as error:
        raise InputError(f"the model {name!r} is neither a folder nor a hub name such as {DEFAULT_MODEL}.") from error
    except OSError as error:
        if isinstance(error, errors.EntryNotFoundError) and not isinstance(error, errors.LocalEntryNotFoundError):
            return None
        raise Unavailable(f"cannot get the model {name!r}: {_cause(error)}") from error


@contextmanager
def reading_tokenizer(path: Path) -> Iterator[None]:
    """Turn whatever a damaged tokenizer's file raises into an error that names the file."""
    try:
        yield
    except InputError:
        raise
    except (AttributeError, LookupError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged, or is no tokenizer of this kind of model. Get it again.") from error


def _cause(error: OSError) -> str:
    from huggingface_hub import errors

    log_in = "log in with `hf auth login`, or set HF_TOKEN"
    if isinstance(error, XetError):
        return f"{error}."
    if isinstance(error, errors.GatedRepoError):
        return f"it is gated. Accept its terms on the hub, then {log_in}."
    if error.errno:
        return f"the hub's cache cannot be written ({error.strerror}). Make room, or set HF_HOME to another folder."
    if (status := answered(error)) in (401, 403, 404):
        return f"no such folder, and no such model or revision on the hub. Check the name. If it is private, {log_in}."
    if status:
        return f"it is not in the cache, and the hub answered {status}. {when_to_retry(error)}, or pass a folder."
    return "it is no folder, is not in the cache, and the hub was not reached. Check the network, or pass a folder."
