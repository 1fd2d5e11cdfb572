"""Files from Hugging Face. Only the machine that runs the server fetches any."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from fedmolar.errors import InputError
from fedmolar_analysis.files import read_json


def hub_file(repository: str, name: str) -> Path:
    """A copy that was downloaded before is used without asking for a newer one, so that a study can be repeated."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        cached = try_to_load_from_cache(repository, name)
        return Path(cached if isinstance(cached, str) else hf_hub_download(repository, name))
    except Exception as error:  # The hub's client and the network fail in many ways; all mean the same here.
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"Cannot get {name} of {repository} from Hugging Face: {cause}") from error


def hub_json(repository: str, name: str) -> dict[str, Any]:
    path = hub_file(repository, name)
    try:
        return dict(read_json(path))
    except (ValueError, TypeError) as error:
        raise InputError(f"{path} does not hold a JSON object: {error}") from error
