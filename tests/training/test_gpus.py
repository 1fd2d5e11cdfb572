"""Choosing a GPU. Apart from the tests marked `gpu`, the cards and their errors are played."""

import os
from types import SimpleNamespace

import pytest
import torch

from fedmolar.errors import InputError
from fedmolar.protocol.envelopes import OUT_OF_MEMORY
from fedmolar.site.answering import sendable_cause
from fedmolar.training import gpus
from fedmolar.training.hardware import choose_device, find_gpus
from support.cards import FULL, NO_KERNEL, Card, play_cards

GOOD, OLD = Card("RTX 4090", (8, 9), 24e9), Card("GTX 1080", (6, 1), 8e9, NO_KERNEL)


def choose(wanted, process=0):
    warnings = []
    return str(choose_device(wanted, warnings.append, process)), " ".join(warnings)


def test_the_trial_passes_where_kernels_work_and_notices_a_wrong_sum(monkeypatch):
    gpus.run_kernels(torch.device("cpu"))
    monkeypatch.setattr(gpus, "functional", SimpleNamespace(conv2d=lambda *_: torch.zeros(2, 2, 1, 1)))
    with pytest.raises(RuntimeError, match="wrong"):
        gpus.run_kernels(torch.device("cpu"))


@pytest.mark.parametrize(
    ("card", "words"),
    [
        (OLD, ["GTX 1080", "sm_61", "sm_75, sm_80", "CUDA 12.6"]),
        (Card("Future", (13, 0), 8e9, NO_KERNEL), ["sm_130", "the newest build"]),
        (GOOD._replace(error=FULL), ["no free memory"]),
        (GOOD._replace(error=RuntimeError("cuDNN error: CUDNN_STATUS_NOT_INITIALIZED")), ["failed a trial", "cuDNN"]),
    ],
)
def test_a_card_that_fails_its_trial_is_named_with_what_to_do(monkeypatch, card, words):
    play_cards(monkeypatch, card)
    device, warning = choose("auto")
    assert device == "cpu" and all(word in warning for word in ["runs on the CPU", *words])
    with pytest.raises(InputError, match=words[0]) as refusal:
        choose("cuda")
    assert (sendable_cause(refusal.value, simulated=False) == OUT_OF_MEMORY) == (card.error is FULL)


def test_processes_spread_over_the_working_cards_and_touch_no_other(monkeypatch):
    tried = play_cards(monkeypatch, GOOD, OLD, GOOD)
    assert choose("cpu") == ("cpu", "") and choose("auto", 3) == ("cuda:0", "") and tried == [0]
    device, warning = choose("auto", 1)
    assert device == "cuda:2" and "A GPU is left out. GPU 1, GTX 1080" in warning
    assert choose("cuda:2", 1) == ("cuda:2", "")
    for wanted, cause in {"cuda:1": "sm_61", "cuda:3": "finds 3 GPUs", "gpu": "device"}.items():
        with pytest.raises(InputError, match=cause):
            choose(wanted)


@pytest.mark.parametrize(
    ("script", "cuda", "visible", "words"),
    [
        ("echo 'Tesla T4, 535.104.05'", "13.0", None, "T4 with driver 535.104.05, .* needs driver 580 or later"),
        ("echo 'Tesla T4, 580.65'", None, None, "built without CUDA"),
        ("echo 'Tesla T4, 580.65'", "13.0", "7", "CUDA_VISIBLE_DEVICES"),
        ("echo 'Failed to initialize NVML: Driver/library version mismatch'; exit 18", "13.0", None, "Restart"),
        ("echo 'Tesla T4, 535.104.05'", "13.0", "", None),
        ("echo 'No devices were found'; exit 6", "13.0", None, None),
        (None, "13.0", None, None),
    ],
)
def test_a_gpu_that_pytorch_does_not_count_is_never_passed_over_quietly(
    monkeypatch, tmp_path, script, cuda, visible, words
):
    play_cards(monkeypatch)
    if script:
        (tool := tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{script}\n")
        tool.chmod(0o700)
    monkeypatch.setenv("PATH", os.fspath(tmp_path))
    monkeypatch.setattr(torch.version, "cuda", cuda)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    device, warning = choose("auto")
    assert device == "cpu" and bool(warning) == bool(words)
    with pytest.raises(InputError, match=words or "finds 0 GPUs"):
        choose("cuda")


def test_a_process_that_only_plans_tries_the_cards_in_another(monkeypatch):
    """It would otherwise hold a card in exclusive mode, and no site could open it."""
    monkeypatch.setattr("fedmolar.training.hardware.candidates", lambda wanted: ([0, 1], []))
    monkeypatch.setattr("fedmolar.training.hardware.try_gpu", lambda index: os.getpid())
    assert len(processes := find_gpus("auto")) == 2 and os.getpid() not in processes


@pytest.mark.gpu
def test_a_real_card_is_chosen_and_its_real_out_of_memory_error_is_known():
    device = choose_device("cuda")
    with pytest.raises(RuntimeError) as raised:
        torch.empty(2**42, dtype=torch.uint8, device=device)
    assert device.type == "cuda" and sendable_cause(raised.value, simulated=False) == OUT_OF_MEMORY
