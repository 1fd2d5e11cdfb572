"""Training the head on views that were encoded once."""

from __future__ import annotations

import math

import torch
from torch.nn import functional

from fedmolar.dental.locator.head import Head
from fedmolar.phases import counted

_BATCH_SIZE, _LEARNING_RATE, _WEIGHT_DECAY = 16, 5e-3, 0.1
_EPOCHS, _LEAST_STEPS = 8, 300
_ZOOM, _SHIFT = 0.15, 0.1


def fit_head(head: Head, compressed: torch.Tensor, truth: torch.Tensor, bf16: bool) -> None:
    """Draws come from torch's own seed. The views may stay on the CPU while the head is on a GPU."""
    device = head.mean.device
    steps = max(_LEAST_STEPS, _EPOCHS * len(truth) // _BATCH_SIZE)
    epochs = math.ceil(steps * _BATCH_SIZE / len(truth))
    order = torch.cat([torch.randperm(len(truth)) for _ in range(epochs)])
    optimizer = torch.optim.AdamW(head.parameters(), weight_decay=_WEIGHT_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, _LEARNING_RATE, total_steps=steps, pct_start=0.15)
    head.train()
    for batch in counted("Training steps", order.split(_BATCH_SIZE)[:steps]):
        views, boxes = reframe(compressed[batch].to(device).float(), truth[batch].to(device))
        with torch.autocast(device.type, torch.bfloat16, enabled=bf16):
            loss = head.loss(views.contiguous(memory_format=torch.channels_last), boxes)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
    head.eval()


def reframe(views: torch.Tensor, boxes: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Zoom and shift maps of cells, and their boxes with them. It costs far less than encoding another view."""
    zoom, shift = (2 * torch.rand(2, len(views), 2) - 1).to(views.device)
    zoom, shift = (_ZOOM * zoom).exp(), _SHIFT * shift
    # The grid runs from -1 to 1, and says where each new cell comes from.
    to_source = torch.cat([torch.diag_embed(zoom), 2 * shift[..., None]], dim=2)
    grid = functional.affine_grid(to_source, list(views.shape), align_corners=False)
    moved = (boxes - 0.5 - shift.repeat(1, 2)) / zoom.repeat(1, 2) + 0.5
    return functional.grid_sample(views, grid, align_corners=False), moved
