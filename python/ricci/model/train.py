"""Fits the network that corrects the analytic time, and writes its weights as C++."""

import textwrap
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from ricci.model.samples import Numbers, Samples

TEACHERS = 6
TEACHER_WIDTHS = 192, 96
STUDENT_WIDTHS = 96, 48
PROGRAMS_IN_A_BATCH = 16
STEPS = 3000
NOISE = 0.15  # On the inputs, in standard deviations: the search will find any sharp feature that is a fluke.
CALIBRATION = 0.25  # The weight of the time itself, beside that of its difference from the program's other schedules.
CAUTION = 1.0  # Where the teachers disagree, the student adds this many of their standard deviations.


def _network(inputs: int, hidden: Sequence[int], outputs: int) -> nn.Sequential:
    layers = [layer for ends in pairwise([inputs, *hidden, outputs]) for layer in (nn.Linear(*ends), nn.ReLU())]
    return nn.Sequential(*layers[:-1])


class _Optimiser:
    def __init__(self, network: nn.Module, decay: float) -> None:
        self._adam = torch.optim.AdamW(network.parameters(), weight_decay=decay, fused=True)
        self._rate = torch.optim.lr_scheduler.OneCycleLR(self._adam, 6e-3, total_steps=STEPS, pct_start=0.1)

    def step(self, loss: Tensor) -> None:
        self._adam.zero_grad()
        loss.backward()
        self._adam.step()
        self._rate.step()


def _size(error: Tensor) -> Tensor:
    return nn.functional.smooth_l1_loss(error, torch.zeros_like(error), beta=0.05, reduction="none")


def _targets(samples: Samples) -> Numbers:
    """The error in time; what ptxas reported, as side tasks; and a weight that favours the faster schedules."""
    totals = samples.by_schedule(samples.measured)
    weight = (totals.min() / totals[samples.schedule]).clip(0.25) * samples.measured / totals[samples.schedule]
    error = np.log(samples.measured / samples.analytic)
    return np.stack([error, np.log(samples.registers / 64), np.log1p(samples.spilled_bytes / 32), weight], 1)


def _teacher(inputs: list[Tensor], targets: list[Tensor]) -> nn.Sequential:
    network = _network(inputs[0].shape[1], TEACHER_WIDTHS, 3)
    optimiser = _Optimiser(network, decay=0.1)
    for _ in range(STEPS):
        batch = torch.randint(len(inputs), [PROGRAMS_IN_A_BATCH]).tolist()
        x, y = torch.cat([inputs[at] for at in batch]), torch.cat([targets[at] for at in batch])
        program = torch.repeat_interleave(torch.tensor([len(inputs[at]) for at in batch]))
        errors, weight = network(x + NOISE * torch.randn_like(x)) - y[:, :3], y[:, 3]
        totals = torch.zeros(len(batch), 2).index_add(0, program, torch.stack([weight * errors[:, 0], weight], 1))
        ranking = errors[:, 0] - (totals[:, 0] / totals[:, 1])[program]
        losses = _size(ranking) + CALIBRATION * _size(errors[:, 0]) + 0.1 * _size(errors[:, 1:]).sum(1)
        optimiser.step((weight * losses).mean())
    return network


def _student(inputs: Tensor, teachers: Sequence[nn.Sequential]) -> nn.Sequential:
    """Learns the teachers' cautious mean, also between and around the kernels that were timed."""
    network = _network(inputs.shape[1], STUDENT_WIDTHS, 1)
    optimiser = _Optimiser(network, decay=0.01)
    for _ in range(STEPS):
        near, far = inputs[torch.randint(len(inputs), [2, 512])]
        x = near.lerp(far, 0.5 * torch.rand(512, 1) ** 3) + NOISE * torch.randn_like(near)
        with torch.no_grad():
            spread, mean = torch.std_mean(torch.stack([teacher(x)[:, 0] for teacher in teachers]), 0)
        optimiser.step(_size(network(x)[:, 0] - mean - CAUTION * spread).mean())
    return network


class Model:
    def __init__(self, programs: Sequence[Samples]) -> None:
        torch.manual_seed(0)
        torch.set_num_threads(1)
        inputs = [torch.tensor(samples.inputs, dtype=torch.float32) for samples in programs]
        self._ends = torch.cat(inputs).quantile(torch.tensor([0.0005, 0.9995]), 0)
        deviation, self._mean = torch.std_mean(torch.cat(inputs).clamp(*self._ends), 0)
        self._deviation = deviation + 1e-3
        inputs = [self._standardised(x) for x in inputs]
        targets = [torch.tensor(_targets(samples), dtype=torch.float32) for samples in programs]
        self._network = _student(torch.cat(inputs), [_teacher(inputs, targets) for _ in range(TEACHERS)])
        self._network.requires_grad_(False)

    def _standardised(self, inputs: Tensor) -> Tensor:
        return (inputs.clamp(*self._ends) - self._mean) / self._deviation

    def predict(self, samples: Samples) -> Numbers:
        inputs = self._standardised(torch.tensor(samples.inputs, dtype=torch.float32))
        return np.asarray(samples.analytic * self._network(inputs)[:, 0].exp().numpy())

    def write(self, path: Path) -> None:
        layers = [(layer.bias, layer.weight) for layer in self._network[::2]]
        bias, matrix = layers[0]
        layers[0] = bias - matrix @ (self._mean / self._deviation), matrix / self._deviation
        parts = [self._ends.T] + [part for bias, matrix in layers for part in (bias, matrix.T)]
        numbers = [f"{number:.4g}" for part in parts for number in part.flatten().tolist()]
        widths = [len(self._mean), *STUDENT_WIDTHS, 1]
        lines = textwrap.wrap(", ".join(numbers), 120, break_on_hyphens=False)
        path.write_text(
            "// Written by `python -m ricci.model train`.\n"
            f"constexpr std::array<size_t, {len(widths)}> widths{{{', '.join(map(str, widths))}}};\n"
            f"constexpr std::array<float, {len(numbers)}> weights{{\n" + "\n".join(lines) + "};\n"
        )
