"""`HeadLayer` under torch.compile and torch.export."""

import numpy as np
import pytest
import torch
from network_cases import DEFAULTS, OPTIONS, ROWS, assert_close, batch_for
from torch._dynamo.testing import CompileCounter

from lossfit import heads
from lossfit.torch import HeadLayer


class Step(torch.nn.Module):
    def __init__(self, head):
        super().__init__()
        self.layer = HeadLayer(head, 4)

    def forward(self, hidden, y, weight):
        raw = self.layer(hidden)
        return self.layer.loss(raw, y, weight), self.layer.predict(raw)


@pytest.fixture(autouse=True)
def fresh():
    torch.manual_seed(0)
    torch.compiler.reset()


def step_for(case):
    head, _, y, weight = batch_for(case)
    labels = torch.tensor(np.where(weight > 0, y, np.nan)).float()
    return Step(head), (10 * torch.randn(ROWS, 4), labels, torch.tensor(weight).float())


def assert_same_step(found, expected, inputs):
    results = []
    for module in (found, expected):
        outputs = module(*inputs)
        parameters = [parameter for _, parameter in sorted(module.named_parameters())]
        results.append([*outputs, *torch.autograd.grad(outputs[0], parameters)])
    for ours, theirs in zip(*results, strict=True):
        assert_close(ours, theirs)


@pytest.mark.parametrize("case", DEFAULTS + OPTIONS, ids=repr)
def test_a_step_compiles_to_one_graph(case):
    step, inputs = step_for(case)
    assert_same_step(torch.compile(step, backend="eager", fullgraph=True), step, inputs)


@pytest.mark.parametrize(
    "case", [heads.ZILN(), heads.Ordinal(), heads.Mixture(), *OPTIONS[:1]], ids=repr
)
def test_an_exported_step_takes_any_number_of_rows(case):
    step, inputs = step_for(case)
    rows = {0: torch.export.Dim("rows")}
    exported = torch.export.export(step, inputs, dynamic_shapes=[rows] * 3).module()
    assert_same_step(exported, step, [x[:17] for x in inputs])


def test_other_fitted_constants_need_no_recompiling():
    (first, inputs), counter = step_for(heads.ZILN()), CompileCounter()
    second = Step(heads.ZILN().fitted(100 * batch_for(heads.ZILN()).y))
    for step in (first, second):
        assert_same_step(torch.compile(step, backend=counter, fullgraph=True), step, inputs)
    assert counter.frame_count == 1
