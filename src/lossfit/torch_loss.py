"""A head's loss on tensors, with a backward pass from its closed-form gradient.

The formulas are the head's own `terms`. Whatever has to see inside the loss (a compiler, a
function transform, a second derivative) gets autodiff of the same formulas instead.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd import forward_ad

from lossfit.heads import Head, networks
from lossfit.heads.context import CENSORED
from lossfit.torch_cpu import Found, Request, Runner

GRAIN = 32768  # PyTorch gives each of its threads at least this many rows of a column
MANY_THREADS = 4  # these outrun the runner, which works on one


class Batch(NamedTuple):
    """All that the loss depends on but the raw outputs. The head's arrays are tensors."""

    head: Head
    y: Tensor
    weight: Tensor | None
    factor: float
    summed: bool


def loss(raw: Tensor, batch: Batch, runner: Runner) -> Tensor:
    """factor × weight × loss for each row, or the sum of that."""
    if _needs_autodiff(batch):
        return _by_autodiff(raw, batch)
    shared = batch.head.shared
    if torch.is_grad_enabled() and (raw.requires_grad or getattr(shared, "requires_grad", False)):
        return _ClosedForm.apply(raw, shared, batch, runner)
    return _evaluate(raw, batch, Request(batch.factor, batch.summed), runner).loss


def _needs_autodiff(batch: Batch) -> bool:
    return (
        torch.compiler.is_compiling()
        or not batch.head.has_exact_gradient
        or CENSORED in batch.head.context  # a bound's gradient has no closed form
        or any(x.requires_grad for x in batch.head.context.values())
        or batch.y.requires_grad
        or (batch.weight is not None and batch.weight.requires_grad)
        or torch._C._are_functorch_transforms_active()
        or forward_ad._current_level >= 0
        or torch.jit.is_tracing()
    )


def _by_autodiff(raw: Tensor, batch: Batch) -> Tensor:
    losses = networks.weighted_losses(batch.head, raw, batch.y, batch.weight)
    return batch.factor * (losses.sum() if batch.summed else losses)


class _ClosedForm(torch.autograd.Function):
    """Finds the gradient along with the loss, since they share most of their steps."""

    @staticmethod
    def forward(ctx: Any, raw: Tensor, shared: Any, batch: Batch, runner: Runner) -> Tensor:
        ctx.save_for_backward(raw, shared, batch.y, batch.weight)
        # The shared gradient is a sum over rows, and so cannot be scaled row by row afterwards.
        request = Request(
            batch.factor, batch.summed, True, ctx.needs_input_grad[1] and batch.summed
        )
        ctx.work = batch, request, runner
        found = _evaluate(raw, batch, request, runner)
        ctx.gradients = found[1:]
        return found.loss

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        # Letting go of the gradient lets autograd keep it without a copy.
        gradients, ctx.gradients = ctx.gradients, None
        if gradients is None and not torch.is_grad_enabled():  # the graph was retained
            gradients = _evaluate(ctx.saved_tensors[0], *ctx.work)[1:]
        if torch.is_grad_enabled() or (ctx.needs_input_grad[1] and gradients[1] is None):
            return *_recomputed(ctx, upstream), None, None
        gradient, of_shared = gradients
        if not _is_one(upstream):
            gradient = gradient * upstream[..., None]
            of_shared = None if of_shared is None else of_shared * upstream
        return gradient, of_shared, None, None


def _recomputed(ctx: Any, upstream: Tensor) -> list[Tensor | None]:
    """The gradients in `raw` and `shared` by autodiff, with a graph if the caller wants one."""
    (*inputs, y, weight), batch = ctx.saved_tensors, ctx.work[0]
    needs, create_graph = ctx.needs_input_grad[:2], torch.is_grad_enabled()
    with torch.enable_grad():
        # Views keep the two gradients apart, should the raw outputs depend on `shared`.
        raw, shared = (None if x is None else x.view_as(x) for x in inputs)
        head, _ = batch.head.bound(raw, shared)
        value = _by_autodiff(raw, batch._replace(head=head, y=y, weight=weight))
    wanted = [x for x, needed in zip((raw, shared), needs, strict=True) if needed]
    found = iter(torch.autograd.grad(value, wanted, upstream, create_graph=create_graph))
    return [next(found) if needed else None for needed in needs]


def _is_one(upstream: Tensor) -> bool:
    try:
        return upstream.ndim == 0 and _is_in_memory(upstream) and upstream.item() == 1
    except RuntimeError:  # a batch of upstream gradients has no one value
        return False


def _is_in_memory(x: Tensor) -> bool:
    """Whether NumPy can see the values, and no tracer or tensor subclass would miss the work."""
    plain = type(x) in (Tensor, torch.nn.Parameter)
    return plain and x.is_cpu and not torch._C._len_torch_dispatch_stack()


def _evaluate(raw: Tensor, batch: Batch, request: Request, runner: Runner) -> Found:
    head, y, weight = batch[:3]
    parallel = min(torch.get_num_threads(), y.numel() // GRAIN) >= MANY_THREADS
    if _is_in_memory(raw) and not (parallel or head.context) and runner.accepts(head):
        return runner.evaluate(head, raw, y, weight, request)
    return _on_device(head, raw, y, weight, request)


def _on_device(head: Head, raw: Tensor, y: Tensor, weight: Any, request: Request) -> Found:
    if weight is not None:
        kept = weight != 0
        head, raw, y = networks.blanked(head, raw, y, kept)
    share = raw.new_full((), request.factor) if weight is None else request.factor * weight
    terms = head.terms(raw, head.encode(y, raw))
    losses = share * (terms.loss() if weight is None else terms.loss().where(kept, 0.0))
    gradient = shared_gradient = None
    if request.with_gradient:
        gradient = terms.gradient()
        gradient = gradient if weight is None else gradient.where(kept[..., None], 0.0)
        gradient = share[..., None] * gradient
    if request.with_shared and terms.shared_gradient is not None:
        shared_gradient = terms.shared_gradient(share.expand(y.shape))
    return Found(losses.sum() if request.summed else losses, gradient, shared_gradient)
