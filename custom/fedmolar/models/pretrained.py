"""The file that `model.weights` names: fetching it, pinning it, and reading it."""

from __future__ import annotations

import socket
from pathlib import Path

import torch
from safetensors.torch import load_file
from torchvision import models

from fedmolar.data.fingerprint import file_hash
from fedmolar.errors import InputError
from fedmolar.imports import HUGGING_FACE, TIMM
from fedmolar.models.architecture import resolve_architecture, timm_card
from fedmolar.models.backbone import Tensors
from fedmolar.models.hub import Pin, hub_file
from fedmolar.models.model_file import weight_files
from fedmolar.models.networks import whole_network
from fedmolar.settings.schema import ModelSettings

_MIRRORS = {"resnet34": "timm/resnet34.tv_in1k"}  # torchvision's own weights, as safetensors.
_SILENCE_SECONDS = 60


def pin_weights(settings: ModelSettings, recorded: Pin | None = None) -> Pin:
    """Fetch a network's initial weights, and say which they are.

    Args:
        settings: The network and its weights.
        recorded: What this gave when the study began. Its revisions are the ones fetched.

    Returns:
        The hash and revisions, to be recorded.

    Raises:
        InputError: If the weights cannot be had, or are no longer the recorded ones.
    """
    revisions = dict(recorded.revisions) if recorded else {}
    if settings.name.startswith(HUGGING_FACE):
        design = settings.name.removeprefix(HUGGING_FACE)
        revisions[design] = hub_file(design, "config.json", recorded).parent.name
    if settings.weights == "none":
        return Pin(revisions=revisions)
    path = _weights_file(settings, Pin(revisions=revisions))
    if repository := _repository(settings):
        revisions[repository] = path.parent.name
    pin = Pin(sha256=file_hash(path), revisions=revisions)
    if recorded and pin.sha256 != recorded.sha256:
        raise InputError(
            f"model.weights={settings.weights} has changed since the study began, when its SHA-256 was "
            f"{recorded.sha256}. Put that file back, or start a new run."
        )
    return pin


def read_pretrained(settings: ModelSettings, pin: Pin | None) -> Tensors:
    """Return the tensors that `settings` name, at the revision in `pin`, under the names in their file."""
    path = _weights_file(settings, pin)
    try:
        if settings.weights == "imagenet" and not _repository(settings):
            return torch.load(path, weights_only=True)  # torchvision publishes no safetensors.
        # Finding them verifies the checksum, if fedmolar wrote the file.
        tensors = {name: tensor for file in weight_files(path) for name, tensor in load_file(file).items()}
    except Exception as error:  # Each library has its own errors for a bad file; all mean the same here.
        raise _unusable(settings, error) from error
    if "head.center" in tensors:  # A fedmolar model with a frozen encoder, whose head is not carried over.
        return {name.removeprefix("encoder."): tensors[name] for name in tensors if name.startswith("encoder.")}
    return tensors


def _repository(settings: ModelSettings) -> str | None:
    source = settings.name if settings.weights == "imagenet" else settings.weights
    if source.startswith(HUGGING_FACE):
        return source.removeprefix(HUGGING_FACE)
    if settings.weights != "imagenet":
        return None
    return timm_card(source).hf_hub_id if source.startswith(TIMM) else _MIRRORS.get(source)


def _weights_file(settings: ModelSettings, pin: Pin | None) -> Path:
    if repository := _repository(settings):
        return hub_file(repository, "model.safetensors", pin)
    if settings.weights != "imagenet":
        if not (path := Path(settings.weights).expanduser()).is_file():
            raise _unusable(settings, "there is no such file.")
        return path
    if settings.name not in models.list_models(module=models):
        whole_network(resolve_architecture(settings), 1)  # If the name itself is wrong, that is the error to give.
        raise _unusable(settings, "it has no published weights that fedmolar can read.")
    url = models.get_model_weights(settings.name).DEFAULT.url
    try:
        return _downloaded(url)
    except (OSError, RuntimeError) as error:
        raise _unusable(settings, f"{url} could not be downloaded: {error}") from error


def _downloaded(url: str) -> Path:
    """The file in PyTorch's own cache. Its name ends in the start of its hash, which a download must match."""
    path = Path(torch.hub.get_dir(), "checkpoints", url.rpartition("/")[2])
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        usual = socket.getdefaulttimeout()
        socket.setdefaulttimeout(_SILENCE_SECONDS)  # PyTorch sets none, and would wait for ever.
        try:
            torch.hub.download_url_to_file(url, str(path), path.stem.rpartition("-")[2], progress=False)
        finally:
            socket.setdefaulttimeout(usual)
    return path


def _unusable(settings: ModelSettings, cause: object) -> InputError:
    return InputError(
        f"Cannot get model.weights={settings.weights} for {settings.name}: {cause}\n"
        "Give imagenet, hf:OWNER/REPO, a .safetensors file (pickles are not loaded), or none for a random start."
    )
