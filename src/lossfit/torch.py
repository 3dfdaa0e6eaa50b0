"""Any head as the last layer and the loss of a PyTorch network."""

import math
from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np

from lossfit import extras

with extras.needed("torch", by="lossfit.torch"):
    import torch
    from torch import Tensor, nn

from lossfit import backend, torch_loss
from lossfit.backend import torch_ops
from lossfit.distributions import Distribution
from lossfit.heads import Head, networks
from lossfit.torch_cpu import Runner

__all__ = ["HeadLayer"]

REDUCTIONS = ("mean", "sum", "none")


class HeadLayer(nn.Module):
    """A linear map to a head's raw outputs, with that head's loss and predictions.

    With `in_features=None` there is no linear map, and the input is the raw outputs. The fitted
    constants are buffers, and parameters that all rows share are the parameter `shared`.
    """

    def __init__(self, head: Head | str, in_features: int | None = None) -> None:
        super().__init__()
        head = networks.ready(head)
        self._formulas, self._runner = head.with_constants({}), Runner()
        self.constants = _Constants({k: x for k, x in head.constants.items() if k != "shared"})
        self.linear = None if in_features is None else nn.Linear(in_features, head.n_outputs)
        shared = None if head.shared is None else nn.Parameter(torch.empty(head.shared.shape))
        self.register_parameter("shared", shared)
        self._first_shared: Any = None if shared is None else backend.to_numpy(head.shared)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        if self.linear is not None:
            bound = networks.INITIAL_GAIN / math.sqrt(max(self.linear.in_features, 1))
            nn.init.uniform_(self.linear.weight, -bound, bound)
            nn.init.zeros_(self.linear.bias)
        if self.shared is not None:
            self.shared.data.copy_(backend.like(self._first_shared, self.shared))

    @property
    def head(self) -> Head:
        """The head as it stands, on NumPy arrays and with the shared parameters baked in."""
        tensors = self._on_tensors().constants
        return self._formulas.with_constants(
            {name: backend.to_numpy(x).copy() for name, x in tensors.items()}
        )

    def forward(self, hidden: Tensor) -> Tensor:
        """Raw outputs: (..., n_outputs)."""
        return hidden if self.linear is None else self.linear(hidden)

    def loss(
        self,
        raw: Tensor,
        y: Any,
        sample_weight: Any = None,
        reduction: str = "mean",
        *,
        context: Any = None,
        censored: Any = None,
    ) -> Tensor:
        """Σwℓ/Σw ("mean"), Σwℓ ("sum") or each wℓ ("none"), in at least single precision.

        `y`, `sample_weight`, `context` and `censored` have one entry for each row of `raw`. Where
        `censored` is true, the label is a lower bound. The weights may be a boolean mask, and a row
        of weight 0 may hold NaN. With no weight at all, the mean is 0.
        """
        if reduction not in REDUCTIONS:
            raise ValueError(f"reduction must be 'mean', 'sum' or 'none'; got {reduction!r}.")
        head, raw = self._on_tensors().given(context, censored).bound(_tensor(raw))
        y = head.beside(y, raw)
        weight = None if sample_weight is None else _weights(sample_weight, raw)
        factor = 1 / max(y.numel(), 1) if reduction == "mean" and weight is None else 1.0
        if reduction == "mean" and weight is not None:
            total = weight.sum()
            weight = weight / (total + (total == 0))
        batch = torch_loss.Batch(head, y, weight, factor, summed=reduction != "none")
        return torch_loss.loss(raw, batch, self._runner)

    def predict(self, raw: Tensor, context: Any = None) -> Tensor:
        """The distribution's mean, or a point head's estimate, in the labels' units."""
        return self._on_tensors().predict(_tensor(raw), context=context)

    def distribution(self, raw: Tensor, context: Any = None) -> Distribution:
        """Each row's predictive distribution, on tensors."""
        return self._on_tensors().distribution(_tensor(raw), context=context)

    def extra_repr(self) -> str:
        return f"head={self._formulas!r}"

    def _on_tensors(self) -> Head:
        # Plain attribute look-ups on a module are slow enough for a small batch to feel.
        constants, shared = dict(self._modules["constants"]._buffers), self._parameters["shared"]
        if shared is not None:
            constants["shared"] = shared
        return self._formulas.with_constants(constants)

    def _load_from_state_dict(self, state: Mapping[str, Any], prefix: str, *rest: Any) -> None:
        """Take the saved shapes: a head fitted to other labels can have other buckets."""
        start = f"{prefix}constants."
        saved = {key.removeprefix(start): x for key, x in state.items() if key.startswith(start)}
        if saved:
            placed = [*self.parameters(), *self.buffers(), *saved.values()]
            self.constants.make_room(saved, placed[0].device)
        shared = state.get(f"{prefix}shared")
        if self.shared is not None and shared is not None and shared.shape != self.shared.shape:
            self._first_shared = np.zeros(shared.shape)
            _resize(self.shared, shared.shape)
        if self.linear is not None:
            self.linear.out_features = size = self._on_tensors().n_outputs
            _resize(self.linear.weight, (size, self.linear.in_features))
            _resize(self.linear.bias, (size,))
        super()._load_from_state_dict(state, prefix, *rest)


class _Constants(nn.Module):
    """Buffers that follow a module's device but never its float type: in half precision,
    neighbouring bucket edges become one."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        super().__init__()
        # A network that is built on the meta device must not lose them.
        device = torch.get_default_device()
        device = torch.device("cpu") if device.type == "meta" else device
        for name, value in values.items():
            exact = torch.tensor(backend.to_numpy(value), device="cpu")
            self.register_buffer(name, exact.to(torch_ops.widest(device)).to(device))

    def make_room(self, state: Mapping[str, Tensor], device: torch.device) -> None:
        """Have a buffer of the right shape for each saved constant."""
        for name, saved in state.items():
            if name not in self._buffers or self._buffers[name].shape != saved.shape:
                self.register_buffer(name, _blank(saved.shape, device))

    def _apply(self, change: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        for name, buffer in self._buffers.items():
            device = change(buffer.new_empty(1, dtype=torch.float32)).device
            if buffer.is_meta:  # `to_empty`, before a state is loaded
                self._buffers[name] = _blank(buffer.shape, device)
            elif device != buffer.device:
                self._buffers[name] = buffer.cpu().to(torch_ops.widest(device)).to(device)
        return self


def _blank(shape: tuple[int, ...], device: torch.device) -> Tensor:
    return torch.full(shape, math.nan, dtype=torch_ops.widest(device), device=device)


def _resize(parameter: nn.Parameter, shape: tuple[int, ...]) -> None:
    """In place, so that an optimiser made earlier still holds the parameter."""
    if parameter.shape != shape:
        parameter.data, parameter.grad = parameter.new_zeros(shape), None


def _tensor(raw: Any) -> Tensor:
    if not isinstance(raw, Tensor):
        raise TypeError(
            f"raw must be a tensor, not {type(raw).__name__}; for arrays use layer.head."
        )
    return raw


def _weights(sample_weight: Any, raw: Tensor) -> Tensor:
    given = sample_weight if isinstance(sample_weight, Tensor) else np.asarray(sample_weight)
    weight, rows = torch_ops.like(given, raw), tuple(raw.shape[:-1])
    if tuple(weight.shape) not in (rows, (*rows, 1)):
        raise ValueError(f"Expected sample_weight of shape {rows}, but got {tuple(weight.shape)}.")
    return weight.reshape(rows)
