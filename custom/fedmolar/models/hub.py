"""Files from Hugging Face, at a known revision. Only the machine that runs the server fetches any."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from pydantic import BaseModel

from fedmolar.errors import InputError
from fedmolar_analysis.files import read_json

# The presets' weights, so that every machine starts from the same ones.
_REVISIONS = {
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "timm/resnet34.tv_in1k": "1b7b21cca82ff974d341713f777bf740c2db38c4",
}


class Pin(BaseModel, frozen=True):
    """Which initial weights a study has. It holds no path.

    Attributes:
        sha256: The hash of the weights' file; None for a random start.
        revisions: The commit of each repository that was read.
    """

    sha256: str | None = None
    revisions: dict[str, str] = {}


def hub_file(repository: str, name: str, pin: Pin | None) -> Path:
    """Return the file `name` of `repository`, at the revision in `pin` if that has one.

    A copy that was downloaded before is used without asking for a newer one. Its folder is named after its revision.
    """
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    revision = (_REVISIONS | (pin.revisions if pin else {})).get(repository)
    try:
        cached = try_to_load_from_cache(repository, name, revision=revision)
        return Path(cached if isinstance(cached, str) else hf_hub_download(repository, name, revision=revision))
    except Exception as error:  # The hub's client and the network fail in many ways; all mean the same here.
        if Path(repository).expanduser().is_dir():
            raise InputError(
                f"{repository} is a folder, and hf: reads no folders. Name the repository that the network came from "
                f"as model.name=hf:OWNER/REPO, and give model.weights={Path(repository, 'model.safetensors')}."
            ) from error
        wanted = f"{name} of {repository}" + (f" at revision {revision}" if revision else "")
        cause = f"\nCaused by: {error.__cause__}" if error.__cause__ else ""
        raise InputError(f"Cannot get {wanted} from Hugging Face: {str(error).strip()}{cause}") from error


def hub_json(repository: str, name: str, pin: Pin | None) -> dict[str, Any]:
    """Return the JSON object in the file that `hub_file` gives for the same arguments."""
    path = hub_file(repository, name, pin)
    try:
        return dict(read_json(path))
    except (ValueError, TypeError) as error:
        raise InputError(f"{path} does not hold a JSON object: {error}") from error
