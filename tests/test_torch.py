"""`HeadLayer` in eager mode, swept over every head."""

import copy
import io
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from head_cases import CASES, labels_for
from network_cases import (
    DEFAULTS,
    OPTIONS,
    ROWS,
    WITH_CONTEXT,
    Expectile,
    assert_close,
    batch_for,
    context_batch_for,
    shared_gradient,
)
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from lossfit import backend, distributions, heads, torch_cpu, torch_loss
from lossfit.torch import HeadLayer

every_case = pytest.mark.parametrize("case", CASES, ids=repr)
every_formula = pytest.mark.parametrize("case", DEFAULTS + OPTIONS, ids=repr)
DEVICES = ["cpu", *["cuda"] * torch.cuda.is_available()]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(params=["traced", *DEVICES])
def device(request, monkeypatch):
    """Where the loss runs: as a traced program, or as tensor operations on a device."""
    if request.param == "traced":
        return "cpu"
    monkeypatch.setattr(torch_loss, "MANY_THREADS", 0)
    return request.param


def leaf(values, dtype=torch.float32, device="cpu"):
    return torch.tensor(values, dtype=dtype, device=device, requires_grad=True)


@every_case
def test_reductions_weights_and_masks_match_numpy(case, device):
    head, raw, y, weight = batch_for(case)
    layer, upstream = HeadLayer(head).to(device), np.linspace(-1, 2, ROWS)
    losses, gradient = head.loss(raw, y), head.gradient(raw, y)
    spoiled = np.where(weight[:, None] > 0, raw, np.nan), np.where(weight > 0, y, np.nan)
    for reduction, given, share in [
        ("mean", None, np.full(ROWS, 1 / ROWS)),
        ("mean", weight, weight / weight.sum()),
        ("sum", weight > 0, 3.0 * (weight > 0)),
        ("none", weight, weight * upstream),
    ]:
        layer.zero_grad()
        values, labels = (raw, y) if given is None else spoiled
        tensor = leaf(values.reshape(4, 12, -1), device=device)
        given = None if given is None else torch.tensor(given).reshape(4, 12)
        found = layer.loss(tensor, torch.tensor(labels).float().reshape(4, 12), given, reduction)
        scale = {"mean": 1, "sum": 3, "none": tensor.new_tensor(upstream).reshape(4, 12)}
        total = (found * scale[reduction]).sum()
        total.backward()
        assert found.shape == ((4, 12) if reduction == "none" else ())
        assert_close(total, share @ losses)
        assert_close(tensor.grad.reshape(ROWS, -1), share[:, None] * gradient)
        if head.shared is not None:
            assert_close(layer.shared.grad, shared_gradient(head, raw, y, share), 1e-2)


@every_case
def test_a_step_on_the_cpu_runs_a_traced_program_and_stays_finite(case):
    head, raw, y, _ = batch_for(case)
    layer, tensor = HeadLayer(head), leaf(np.sign(raw) * 1e4)
    loss = layer.loss(tensor, y)
    loss.backward()
    assert layer._runner._programs
    assert_close(loss, head.loss(np.sign(raw).astype(np.float32) * 1e4, y).mean())
    assert tensor.grad.isfinite().all()


@every_formula
def test_chunks_and_changing_batch_sizes_keep_double_precision(case, monkeypatch):
    monkeypatch.setattr(torch_cpu, "MOST_ROWS", 1024)
    monkeypatch.setattr(torch_cpu, "MAX_PROGRAMS", 1)
    head, raw, y, weight = batch_for(case, 2500)
    raw = raw * np.where(np.arange(2500) < 1500, 0.01, 1)[:, None]  # guards fail half way
    layer = HeadLayer(head).double()
    for rows in (2500, 70, 65):
        layer.zero_grad()
        tensor, rest = leaf(raw[:rows], torch.float64), (y[:rows], weight[:rows] + 1)
        loss = layer.loss(tensor, *rest, reduction="sum")
        loss.backward()
        assert_close(loss, head.loss(raw[:rows], rest[0]) @ rest[1], 1e-9)
        assert_close(tensor.grad, head.gradient(raw[:rows], rest[0]) * rest[1][:, None], 1e-7)
        if head.shared is not None:
            assert_close(layer.shared.grad, shared_gradient(head, raw[:rows], *rest), 1e-7)


@every_formula
def test_an_empty_or_fully_masked_batch_has_no_loss_and_no_gradient(case, device):
    layer = HeadLayer(batch_for(case).head, 3).to(device)
    for rows, weight in [(0, None), (0, torch.zeros(0)), (5, torch.zeros(5))]:
        layer.zero_grad()
        raw = layer(torch.ones(rows, 3, device=device))
        loss = layer.loss(raw, torch.full((rows,), torch.nan), weight)
        loss.backward()
        assert loss == 0
        assert not any(parameter.grad.any() for parameter in layer.parameters())


@every_formula
def test_second_derivatives_match_differences_of_the_gradient(case):
    head, raw, y, weight = batch_for(case)
    raw, direction = raw + 0.01, np.random.default_rng(1).normal(size=raw.shape)
    layer, tensor = HeadLayer(head).double(), leaf(raw, torch.float64)
    loss = layer.loss(tensor, np.where(weight > 0, y, np.nan), weight, "sum")
    (gradient,) = torch.autograd.grad(loss, tensor, create_graph=True)
    # The zero keeps a graph where the gradient is piecewise constant.
    (bent,) = torch.autograd.grad((gradient * leaf(direction) + 0 * tensor).sum(), tensor)
    ahead, behind = (head.gradient(raw + step * direction, y) for step in (1e-6, -1e-6))
    assert_close(bent, weight[:, None] * (ahead - behind) / 2e-6)


@every_formula
def test_function_transforms_give_each_rows_gradient(case):
    head, raw, y, _ = batch_for(case)
    per_row = torch.func.vmap(torch.func.grad(HeadLayer(head).loss))
    assert_close(per_row(torch.tensor(raw), torch.tensor(y)), head.gradient(raw, y))


def test_every_kind_of_derivative_passes_gradcheck():
    head, raw, y, weight = batch_for(heads.Ordinal())
    layer = HeadLayer(head).double()
    inputs = leaf(raw[:4], torch.float64), layer.shared

    def loss(raw, shared):
        return layer.loss(raw + shared[:1], y[:4], weight[:4])

    assert torch.autograd.gradcheck(loss, inputs, check_batched_grad=True)
    assert torch.autograd.gradgradcheck(loss, inputs, fast_mode=True)
    assert torch.autograd.gradcheck(
        lambda raw, weight: layer.loss(raw, y[:4], weight),
        (inputs[0], leaf(weight[:4] + 1, torch.float64)),
        check_forward_ad=True,
    )


@every_formula
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_leaves_the_constants_and_the_loss_precise(case, dtype):
    head, _, y, _ = batch_for(case)
    hidden = torch.randn(ROWS, 4)
    halved, whole = HeadLayer(head, 4).to(dtype), HeadLayer(head, 4)
    with torch.autocast("cpu", dtype):
        cast = whole(hidden)
        results = [(whole, cast, whole.loss(cast, y), whole.predict(cast))]
    raw = halved(hidden.to(dtype))
    results.append((halved, raw, halved.loss(raw, y), halved.predict(raw)))
    for layer, raw, loss, prediction in results:
        loss.backward()
        assert (raw.dtype, loss.dtype) == (dtype, torch.float32)
        assert_close(loss, layer.head.loss(backend.to_numpy(raw), y).mean(), 1e-4)
        assert_close(prediction, layer.head.predict(backend.to_numpy(raw)), 1e-3)
        assert all(parameter.grad.isfinite().all() for parameter in layer.parameters())


def test_neighbouring_edges_stay_apart_in_half_precision():
    layer = HeadLayer(heads.Buckets(edges=[1000, 1001, 1002, 1003])).bfloat16()
    raw = torch.tensor([[0, 50, 0]], dtype=torch.bfloat16)
    assert layer.loss(raw, torch.tensor([1001.5])) == 0
    assert layer.predict(raw) == 1001.5


def test_labels_far_from_zero_keep_their_precision(device):
    y = labels_for(heads.Normal(), 100)
    near, far = (HeadLayer(heads.Normal().fitted(y + shift)).to(device) for shift in (0, 1e9))
    raw = torch.randn(100, 2, device=device)
    assert_close(far.loss(raw, torch.tensor(y + 1e9)), near.loss(raw, torch.tensor(y)), 1e-5)


@every_formula
def test_the_state_brings_its_head_to_a_layer_fitted_on_other_labels(case):
    head, _, y, _ = batch_for(case)
    trained, other = HeadLayer(head, 4), HeadLayer(case.fitted(y[:9]), 4)
    hidden, file = torch.randn(ROWS, 4), io.BytesIO()
    other.loss(other(hidden), y).backward()  # leaves programs that hold the old constants
    torch.save(trained.state_dict(), file)
    file.seek(0)
    other.load_state_dict(torch.load(file, weights_only=True))
    for layer in (other, copy.deepcopy(trained), pickle.loads(pickle.dumps(trained))):
        assert layer.head == head
        assert layer.loss(layer(hidden), y) == trained.loss(trained(hidden), y)


def test_an_unfitted_layer_takes_a_fitted_state():
    head, layer = batch_for(heads.ZILN()).head, torch.nn.Sequential(HeadLayer("ziln", 4))
    layer.load_state_dict(torch.nn.Sequential(HeadLayer(head, 4)).state_dict())
    assert layer[0].head == head


def test_a_layer_built_on_the_meta_device_keeps_its_head():
    head = batch_for(heads.Ordinal()).head
    with torch.device("meta"):
        layer = HeadLayer(head, 4)
    layer.to_empty(device="cpu").reset_parameters()
    assert layer.head == head


class HostWatch(TorchDispatchMode):
    """Lists the operations that read or make a tensor on the host."""

    def __init__(self):
        super().__init__()
        self.seen, self.on_host = 0, []

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        result = operation(*arguments, **(options or {}))
        tensors = [x for x in tree_leaves((arguments, options, result)) if torch.is_tensor(x)]
        self.seen += 1
        if not all(x.is_meta for x in tensors):
            self.on_host.append(operation)
        return result


UNFITTED = [heads.ZILN(), heads.Huber(), heads.VonMises(), heads.Buckets(edges=[0, 1, 2])]


@pytest.mark.parametrize(
    "head", [batch_for(case).head for case in DEFAULTS + OPTIONS] + UNFITTED, ids=repr
)
def test_a_step_never_touches_the_host(head):
    assert_stays_on_the_device(head, ())


@pytest.mark.parametrize(("case", "censor"), WITH_CONTEXT, ids=repr)
def test_a_step_with_context_never_touches_the_host(case, censor):
    batch, context = context_batch_for(case, censor)
    assert_stays_on_the_device(batch.head, context)


def assert_stays_on_the_device(head, names):
    # A meta tensor has no values, so anything that would wait for a device raises.
    layer = HeadLayer(head, 4).to("meta")
    hidden, y, weight = (torch.empty(shape, device="meta") for shape in [(8, 4), 8, 8])
    context = dict.fromkeys(names, y)
    with HostWatch() as watch:
        raw = layer(hidden)
        layer.loss(raw, y, weight, context=context).backward()
        assert layer.predict(raw, context.get(head.reads)).is_meta
    assert watch.seen > 5
    assert watch.on_host == []


def test_training_learns_the_thresholds_and_the_head_has_them():
    x = torch.randn(600, 1)
    y = torch.bucketize(x[:, 0] + 0.3 * torch.randn(600), torch.tensor([-1.0, 0.0, 0.3]))
    order = ["low", "mid", "high", "top"]
    head = heads.Ordinal(order=order, row_scale=False).fitted(np.array(order)[y])
    layer = HeadLayer(head, 1)
    optimizer = torch.optim.Adam(layer.parameters(), 0.2)
    for _ in range(100):
        optimizer.zero_grad()
        layer.loss(layer(x), y).backward()
        optimizer.step()
    assert_close(np.diff(layer.head.thresholds) / layer.linear.weight.item(), [1, 0.3], 0.2)
    assert np.ptp(layer.head.thresholds) > 2 * np.ptp(head.thresholds)
    codes = layer.predict(layer(x)).long()
    assert (layer.head.predict(layer(x).detach().numpy()) == np.array(order)[codes]).all()
    assert layer.loss(layer(x), np.array(order)[y]) == layer.loss(layer(x), y)


class Cauchy(heads.Head):
    """Its terms use a method of tensors that tracing lacks."""

    name = "test_cauchy"

    def terms(self, raw, target):
        error = raw - target[0].unsqueeze(-1)
        spread = 1 + error * error
        return distributions.Terms(lambda: spread.log()[..., 0], lambda: 2 * error / spread, None)


@pytest.mark.parametrize(
    ("head", "expected"), [(Expectile(), [[-1.8], [0.2]]), (Cauchy(), [[-1], [1]])], ids=repr
)
def test_a_users_head_trains(head, expected):
    raw = leaf([[0.0], [2.0]])
    HeadLayer(head).loss(raw, torch.ones(2), reduction="sum").backward()
    assert_close(raw.grad, expected, 1e-6)


def test_losses_in_flight_and_threads_do_not_share_memory():
    head, raw, y, _ = batch_for(heads.ZILN(), 2500)
    layer, tensors = HeadLayer(head), [leaf(raw * k / 8) for k in range(8)]
    with torch.inference_mode():
        layer.loss(tensors[0], y)
    with ThreadPoolExecutor(4) as pool:
        losses = list(pool.map(lambda x: layer.loss(x, y, reduction="sum"), tensors))
    sum(losses).backward()
    for k, tensor in enumerate(tensors):
        assert_close(tensor.grad, head.gradient(raw * k / 8, y))


def test_traced_bessel_functions_have_single_precision():
    x = np.geomspace(1e-6, 1e8, 500, dtype=np.float32)
    for name in ("i0e", "i1e"):
        exact = getattr(backend.numpy_ops, name)(x.astype(float))
        assert_close(getattr(backend.traced_ops, name)(x) / exact, np.ones(500), 1e-6)


def test_mistakes_are_named():
    layer, raw, y = HeadLayer("normal"), torch.zeros(3, 2), torch.zeros(3)
    for call, error, message in [
        (lambda: layer.loss(raw, y, reduction="total"), ValueError, "reduction must be"),
        (lambda: layer.loss(raw, y, torch.ones(2)), ValueError, "sample_weight of shape"),
        (lambda: layer.loss(raw, y[:1]), ValueError, "labels of shape"),
        (lambda: layer.loss(raw[:, :1], y), ValueError, "raw outputs of shape"),
        (lambda: layer.loss(raw.numpy(), y), TypeError, "must be a tensor"),
        (lambda: HeadLayer(heads.ZILN), TypeError, "Expected a head"),
        (lambda: HeadLayer("buckets", 4), ValueError, "head.fitted"),
        (lambda: HeadLayer("ordinal", 4), ValueError, "head.fitted"),
    ]:
        with pytest.raises(error, match=message):
            call()


def test_a_nan_label_that_counts_is_not_hidden(device):
    layer, raw = HeadLayer("ziln").to(device), torch.zeros(2, 3, device=device)
    assert layer.loss(raw, [1.0, np.nan], [1.0, 1.0]).isnan()
