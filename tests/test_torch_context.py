"""`HeadLayer` with censored labels and with each row's context."""

import numpy as np
import pytest
import torch
from network_cases import ROWS, WITH_CONTEXT, assert_close, context_batch_for

from lossfit import heads
from lossfit.torch import HeadLayer

every_case = pytest.mark.parametrize(("case", "censor"), WITH_CONTEXT, ids=repr)
DEVICES = ["cpu", *["cuda"] * torch.cuda.is_available()]


def spoiled(values, weight, device="cpu"):
    return torch.tensor(np.where(weight > 0, values, np.nan), device=device).float()


@every_case
@pytest.mark.parametrize("device", DEVICES)
def test_loss_gradient_and_predictions_match_numpy(case, censor, device):
    (head, raw, y, weight), context = context_batch_for(case, censor)
    layer = HeadLayer(head).to(device)
    tensor = torch.tensor(raw, device=device).float().requires_grad_()
    given = {name: spoiled(x, weight, device) for name, x in context.items()}
    found = layer.loss(tensor, spoiled(y, weight, device), weight, "none", context=given)
    found.sum().backward()
    assert_close(found, weight * head.loss(raw, y, context=context))
    assert_close(tensor.grad, weight[:, None] * head.gradient(raw, y, context=context), 1e-2)
    assert layer.shared is None or layer.shared.grad.isfinite().all()
    own = context.get(head.reads)
    assert_close(layer.predict(tensor, own), head.predict(raw, context=own))
    if head.has_distribution:
        wanted = head.distribution(raw, context=own).cdf(y)
        assert_close(layer.distribution(tensor, own).cdf(y), wanted)


@pytest.mark.parametrize("case", [heads.ZILN(), heads.Ordinal()], ids=repr)
def test_a_step_compiles_to_one_graph(case):
    torch.compiler.reset()
    (head, raw, y, weight), context = context_batch_for(case, True)
    layer, tensor = HeadLayer(head), torch.tensor(raw).float()
    inputs = tensor, spoiled(y, weight), torch.tensor(weight)
    own = spoiled(context[head.reads], weight) if head.reads else None
    given = {"context": own, "censored": torch.tensor(context["censored"] > 0)}
    compiled = torch.compile(layer.loss, backend="eager", fullgraph=True)
    assert_close(compiled(*inputs, **given), layer.loss(*inputs, **given))


def test_thresholds_and_exposures_have_right_gradients():
    (head, raw, y, _), context = context_batch_for(heads.Ordinal(), True)
    layer, raw = HeadLayer(head).double(), torch.tensor(raw)
    assert torch.autograd.gradcheck(
        lambda _: layer.loss(raw, y, context=context), [layer.shared], fast_mode=True
    )
    exposure = torch.full((ROWS,), 2.0, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(
        lambda x: HeadLayer("poisson").loss(raw[:, :1], np.ones(ROWS), context=x), [exposure]
    )


def test_a_step_with_context_leaves_the_next_without_it_unchanged():
    layer, raw, y = HeadLayer("poisson"), torch.zeros(3, 1), torch.ones(3)
    before = layer.loss(raw, y)
    assert layer.loss(raw, y, context=2.0) != before
    assert layer.loss(raw, y, censored=[True, False, False]) != before
    assert layer.loss(raw, y) == before


def test_mistakes_are_named():
    raw, y = torch.zeros(3, 1), torch.ones(3)
    exposed = HeadLayer(context_batch_for(heads.Poisson(), False)[0].head)
    for call, message in [
        (lambda: HeadLayer("mse").loss(raw, y, censored=y > 0), "mse cannot take censored"),
        (lambda: HeadLayer("mse").predict(raw, y), "mse takes no context"),
        (lambda: exposed.loss(raw, y), "needs each row's 'exposure'"),
        (lambda: exposed.predict(raw), "needs each row's 'exposure'"),
        (lambda: exposed.loss(raw, y, context=y[:2]), "exposure of shape"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
