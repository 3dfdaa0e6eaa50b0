"""`HeadLayer` under torch.compile and torch.export."""

import gc

import numpy as np
import pytest
import torch
from network_cases import DEFAULTS, OPTIONS, ROWS, assert_close, batch_for
from torch._dynamo.testing import CompileCounter

from lossfit import heads
from lossfit.torch import HeadLayer


class Step(torch.nn.Module):
    """Several heads at once, since much of the cost of a graph comes once."""

    def __init__(self, *fitted):
        super().__init__()
        self.layers = torch.nn.ModuleList(HeadLayer(head, 4) for head in fitted)

    def forward(self, hidden, labels, weight=None):
        losses, predictions = [], []
        for layer, y in zip(self.layers, labels.unbind(1), strict=True):
            raw = layer(hidden)
            losses.append(layer.loss(raw, y, weight))
            predictions.append(layer.predict(raw))
        return torch.stack(losses), *predictions


@pytest.fixture(autouse=True)
def fresh():
    torch.manual_seed(0)
    torch.compiler.reset()
    gc.disable()  # it would take a fifth of the time
    yield
    gc.enable()


def step_for(*cases, masked=True):
    fitted, _, y, (weight, *_) = zip(*map(batch_for, cases), strict=True)
    arrays = [np.where(weight > 0, y, np.nan).T, weight] if masked else [np.transpose(y)]
    return Step(*fitted), (10 * torch.randn(ROWS, 4), *(torch.tensor(x).float() for x in arrays))


def assert_same_step(found, expected, inputs):
    results = []
    for module in (found, expected):
        outputs = module(*inputs)
        parameters = [parameter for _, parameter in sorted(module.named_parameters())]
        results.append([*outputs, *torch.autograd.grad(outputs[0].sum(), parameters)])
    for ours, theirs in zip(*results, strict=True):
        assert_close(ours, theirs)


def test_every_head_compiles_to_one_graph():
    step, inputs = step_for(*DEFAULTS, *OPTIONS, masked=False)
    assert_same_step(torch.compile(step, backend="eager", fullgraph=True), step, inputs)


def test_an_exported_step_takes_any_number_of_rows():
    step, inputs = step_for(heads.ZILN(), heads.Ordinal(), heads.Mixture(), OPTIONS[0])
    rows = {0: torch.export.Dim("rows")}
    exported = torch.export.export(step, inputs, dynamic_shapes=[rows] * 3).module()
    assert_same_step(exported, step, [x[:17] for x in inputs])


def test_other_fitted_constants_need_no_recompiling():
    (first, inputs), counter = step_for(heads.ZILN()), CompileCounter()
    second = Step(heads.ZILN().fitted(100 * batch_for(heads.ZILN()).y))
    for step in (first, second):
        assert_same_step(torch.compile(step, backend=counter, fullgraph=True), step, inputs)
    assert counter.frame_count == 1
