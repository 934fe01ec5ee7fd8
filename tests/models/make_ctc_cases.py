"""Writes ctc_cases.npz: PyTorch's CTC losses and gradients, in float64. Needs PyTorch."""

from pathlib import Path

import numpy as np
import torch

# Frames and labels: plain, empty, repeats, just enough, too short twice, no frames, and full.
CASES = [
    (17, [0, 1, 2, 0]),
    (9, []),
    (20, [1, 1, 1, 0, 0]),
    (5, [2, 2, 2]),
    (4, [2, 2, 2]),
    (2, [0, 1, 2]),
    (0, []),
    (40, [0, 1, 3, 3, 2, 1, 0, 0, 2, 3]),
]

values = np.random.default_rng(0).normal(0, 3, (len(CASES), 40, 5)).astype(np.float32)
logits = torch.tensor(values, dtype=torch.float64, requires_grad=True)
labels = torch.tensor([[*row, *[0] * (10 - len(row))] for _, row in CASES])
sizes = [frames for frames, _ in CASES], [len(row) for _, row in CASES]
losses, finite = (
    torch.nn.functional.ctc_loss(
        logits.log_softmax(2).transpose(0, 1), labels, *sizes, 4, "none", z
    )
    for z in (False, True)
)
finite.sum().backward()
np.savez_compressed(
    Path(__file__).with_name("ctc_cases.npz"),
    logits=values,
    lengths=np.int32(sizes[0]),
    labels=labels.int().numpy(),
    label_lengths=np.int32(sizes[1]),
    losses=losses.detach().numpy(),
    gradient=logits.grad.float().numpy(),
)
