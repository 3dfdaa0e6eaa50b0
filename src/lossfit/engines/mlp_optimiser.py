"""Muon for the hidden matrices, Adam for the other weights, and a running average of them all.

Muon (Jordan et al., 2024) gives every direction of a matrix's step the same length. PyTorch's own
takes no stack of matrices, and importing `torch.optim` costs more than a small fit.
"""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

MOMENTUM, SQUARES_DECAY = 0.9, 0.99
WARM_UP = 8  # steps; the first ones move every weight the same way, and would overshoot
AVERAGED_SHARE = 0.15  # of the steps so far
NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)


class Optimiser:
    """Moves `weights` in place. `paces` multiply the learning rate of some."""

    def __init__(
        self,
        weights: Mapping[str, Tensor],
        paces: Mapping[str, Tensor],
        matrices: Sequence[str],
        weight_decay: float,
    ) -> None:
        self.weights, self.paces, self.weight_decay = weights, paces, weight_decay
        self.average = {name: x.detach().clone() for name, x in weights.items()}
        self.momenta = {name: torch.zeros_like(x) for name, x in weights.items()}
        self.squares = {n: torch.zeros_like(x) for n, x in weights.items() if n not in matrices}
        self.steps = 0

    @torch.no_grad()
    def step(self, gradients: Mapping[str, Tensor], rate: float) -> None:
        self.steps += 1
        rate *= min(self.steps / WARM_UP, 1)
        unbiased = (1 - SQUARES_DECAY**self.steps) ** 0.5 / (1 - MOMENTUM**self.steps)
        for name, weight in self.weights.items():
            gradient = gradients[name]
            momentum = self.momenta[name].lerp_(gradient, 1 - MOMENTUM)
            if name in self.squares:
                squares = self.squares[name].lerp_(gradient * gradient, 1 - SQUARES_DECAY)
                move, length = momentum / squares.sqrt().add_(1e-8), unbiased
            else:
                move = _orthogonalised(gradient.lerp(momentum, MOMENTUM))
                length = 0.2 * max(weight.shape[1:]) ** 0.5  # as long as a usual step of Adam's
                weight.mul_(1 - rate * self.weight_decay)
            weight.sub_(move.mul_(self.paces.get(name, 1.0)), alpha=rate * length)
            self.average[name].lerp_(weight, 1 / (1 + AVERAGED_SHARE * self.steps))


def _orthogonalised(matrices: Tensor) -> Tensor:
    """The same singular vectors, with singular values near 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalised(matrices.mT).mT
    linear, cubic, quintic = NEWTON_SCHULZ
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-8)
    for _ in range(4):
        gram = x @ x.mT
        x = x.baddbmm(gram.baddbmm(gram, gram, beta=cubic, alpha=quintic), x, beta=linear)
    return x
