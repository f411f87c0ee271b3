"""A model's files, from a folder or from the Hugging Face hub and its cache."""

from pathlib import Path

from pct_tf.errors import InputError
from pct_tf.settings.settings import DEFAULT_MODEL

# The main branch has only pytorch_model.bin; the hub's conversion to safetensors is this revision.
_REVISIONS = {"microsoft/infoxlm-large": "dfcde1348c1f1206ec09d2bb54ff42776ba33334"}


def required_file(name: str, file: str) -> Path:
    if path := find_file(name, file):
        return path
    raise InputError(f"the model {name} has no {file}.")


def find_file(name: str, file: str) -> Path | None:
    if Path(name).is_dir():
        return Path(name, file) if Path(name, file).is_file() else None
    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    repository, _, revision = name.partition("@")
    version = revision or _REVISIONS.get(repository)
    try:
        cached = try_to_load_from_cache(repository, file, revision=version)
        return Path(cached if isinstance(cached, str) else hf_hub_download(repository, file, revision=version))
    except errors.HFValidationError as error:
        raise InputError(f"the model {name!r} is neither a folder nor a hub name such as {DEFAULT_MODEL}.") from error
    except OSError as error:
        if isinstance(error, errors.EntryNotFoundError) and not isinstance(error, errors.LocalEntryNotFoundError):
            return None
        raise InputError(
            f"cannot get the model {name!r}: it is no folder, is not in the cache, and the hub did not give it "
            f"({type(error).__name__}). Check the name and the network, or pass a folder."
        ) from error
