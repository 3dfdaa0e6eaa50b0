"""Every head on a CUDA device, against NumPy. Without one, these tests are skipped."""

import contextlib
import os

import numpy as np
import pytest
import torch
from network_cases import (
    DEFAULTS,
    OPTIONS,
    ROWS,
    WITH_CONTEXT,
    assert_close,
    batch_for,
    context_batch_for,
)

from lossfit import Regressor, backend
from lossfit.torch import HeadLayer

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # JAX shares it with PyTorch

# None stands for no context at all.
every_case = pytest.mark.parametrize(
    ("case", "censor"), [(case, None) for case in DEFAULTS + OPTIONS] + WITH_CONTEXT, ids=repr
)


def rows_for(case, censor):
    return (batch_for(case), {}) if censor is None else context_batch_for(case, censor)


def on_gpu(values):
    return torch.tensor(values, dtype=torch.float32, device="cuda")


@contextlib.contextmanager
def no_waiting():
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


@every_case
@pytest.mark.parametrize("mode", ["eager", "compiled"])
def test_a_step_matches_numpy_and_never_waits_for_the_device(case, censor, mode):
    (head, raw, y, weight), context = rows_for(case, censor)
    layer, tensor = HeadLayer(head).cuda(), on_gpu(raw).requires_grad_()
    labels, weights = on_gpu(np.where(weight > 0, y, np.nan)), on_gpu(weight)
    given, own = {name: on_gpu(x) for name, x in context.items()}, context.get(head.reads)

    def step(raw):
        loss = layer.loss(raw, labels, weights, "sum", context=given)
        return loss, layer.predict(raw.detach(), given.get(head.reads))

    if mode == "compiled":
        torch.compiler.reset()
        step = torch.compile(step, fullgraph=True)
        step(tensor)[0].backward()  # compiling waits
        tensor.grad = None
    with no_waiting():
        loss, prediction = step(tensor)
        loss.backward()
    assert_close(loss, weight @ head.loss(raw, y, context=context))
    assert_close(tensor.grad, weight[:, None] * head.gradient(raw, y, context=context), 1e-2)
    assert_close(prediction, head.predict(raw, context=own))
    if head.has_distribution and mode == "eager":
        found, wanted = layer.distribution(tensor, own), head.distribution(raw, context=own)
        assert found.cdf(y).is_cuda
        assert_close(found.cdf(y), wanted.cdf(y))
        # Against single precision, which may put a label on the other side of a density's step.
        on_cpu = HeadLayer(head).distribution(tensor.cpu(), own)
        assert_close(found.log_prob(y), on_cpu.log_prob(y))


@every_case
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_autocast_leaves_the_loss_precise(case, censor, dtype):
    (head, _, y, _), context = rows_for(case, censor)
    torch.manual_seed(0)
    layer, own = HeadLayer(head, 4).cuda(), context.get(head.reads)
    with torch.autocast("cuda", dtype):
        raw = layer(10 * torch.randn(ROWS, 4, device="cuda"))
        loss, prediction = layer.loss(raw, y, context=context), layer.predict(raw, own)
    loss.backward()
    assert (raw.dtype, loss.dtype) == (dtype, torch.float32)
    assert_close(loss, head.loss(backend.to_numpy(raw), y, context=context).mean(), 1e-4)
    assert_close(prediction, head.predict(backend.to_numpy(raw), context=own), 1e-3)
    assert all(parameter.grad.isfinite().all() for parameter in layer.parameters())


@every_case
def test_jax_matches_numpy(case, censor):
    jax = pytest.importorskip("jax")
    if jax.default_backend() != "gpu":
        pytest.skip("JAX finds no GPU")
    (head, raw, y, _), context = rows_for(case, censor)

    def total(raw, y, context):
        prediction = head.predict(raw, context=context.get(head.reads))
        return head.loss(raw, y, context=context).sum(), prediction

    (loss, prediction), gradient = jax.jit(jax.value_and_grad(total, has_aux=True))(raw, y, context)
    assert_close(loss, head.loss(raw, y, context=context).sum())
    assert_close(gradient, head.gradient(raw, y, context=context), 1e-2)
    assert_close(prediction, head.predict(raw, context=context.get(head.reads)))


@pytest.mark.parametrize("head", ["normal", "ordinal", "buckets"])
def test_the_network_engine_learns(head):
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (3000, 3))
    truth = np.sin(2 * X.sum(axis=1))
    model = Regressor(head, "mlp", {"device": "cuda", "max_rounds": 10})
    model.fit(X, truth + 0.1 * rng.normal(size=3000))
    assert np.abs(model.predict(X) - truth).mean() < 0.1
