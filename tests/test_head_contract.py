"""What every head must do, swept over every head and option."""

import json
import pickle
from functools import cache

import numpy as np
import pytest
import torch
from head_cases import CASES, labels_for
from numpy.testing import assert_allclose, assert_array_equal

from lossfit import heads

pytestmark = [
    pytest.mark.parametrize("case", CASES, ids=repr),
    pytest.mark.filterwarnings("ignore:variant='youtube'"),
]

ROWS = 400


@cache
def fitted(case):
    y = labels_for(case, ROWS, seed=0)
    return case.fitted(y), y


def raw_for(head, rows=ROWS, size=0.5):
    return np.random.default_rng(1).normal(0, size, (rows, head.n_outputs))


def extreme_raw(head, rows=ROWS):
    return np.random.default_rng(2).choice([-1e4, 0.0, 1e4], (rows, head.n_outputs))


def terms_of(head, raw, y):
    return head.terms(raw, head.encode(y, raw))


def assert_finite_terms(head, raw, y):
    terms = terms_of(head, raw, y)
    for part in (terms.loss(), terms.gradient(), terms.curvature()):
        assert part.dtype == raw.dtype
        assert np.isfinite(part).all()
    assert (terms.curvature() >= 0).all()
    assert np.isfinite(head.predict(raw)).all()


def assert_plausible(head, prediction, y):
    """No further from the labels than a modest multiple of their size."""
    reach = head.period or 1000 * (np.abs(y).max() or 1)
    if head.options().get("variant") == "youtube":
        reach /= np.mean(y == 0)
    assert np.abs(prediction).max() <= reach
    if not head.accepts(np.array([-1.0])):
        assert prediction.min() >= 0


@pytest.mark.parametrize("size", [0.0, 0.5, 5.0])
def test_gradient_matches_autodiff(case, size):
    head, y = fitted(case)
    raw = raw_for(head, size=size)
    tensor = torch.tensor(raw, requires_grad=True)
    loss = head.loss(tensor, torch.tensor(y))
    loss.sum().backward()
    assert_allclose(loss.detach(), head.loss(raw, y), rtol=1e-8, atol=1e-9)
    assert_allclose(head.gradient(raw, y), tensor.grad, rtol=1e-5, atol=1e-6)
    assert_allclose(head.gradient(tensor.detach(), y), tensor.grad, rtol=1e-5, atol=1e-6)


def test_shared_gradient_matches_autodiff(case):
    head, y = fitted(case)
    raw, rng = raw_for(head), np.random.default_rng(3)
    if head.shared is None:
        assert head.improved(raw, head.encode(y, raw), np.ones(ROWS)) is head
        with pytest.raises(ValueError, match="no shared parameters"):
            head.loss(raw, y, shared=np.zeros(1))
        return
    values, weight = rng.normal(0, 0.3, head.shared.shape), rng.random(ROWS)
    shared = torch.tensor(values, requires_grad=True)
    (head.loss(torch.tensor(raw), y, shared=shared) @ torch.tensor(weight)).backward()
    closed = terms_of(head.with_shared(values), raw, y).shared_gradient(weight)
    assert_allclose(closed, shared.grad, rtol=1e-6, atol=1e-8)


def test_torch_predicts_and_scores_as_numpy_does(case):
    head, y = fitted(case)
    raw = raw_for(head)
    tensor = torch.tensor(raw, requires_grad=True)
    results = [(head.predict(tensor), head.predict(raw))]
    if head.has_distribution:
        results.append([head.distribution(x).log_prob(y) for x in (tensor, raw)])
        assert_allclose(head.predict(raw), head.distribution(raw).mean())
    for native, expected in results:
        assert_allclose(native.detach(), expected, rtol=1e-7, atol=1e-9)
        assert torch.autograd.grad(native.sum(), tensor)[0].isfinite().all()


def test_single_precision_columns_agree_with_double(case):
    head, y = fitted(case)
    raw = raw_for(head)
    single, double = terms_of(head, np.asfortranarray(raw, np.float32), y), terms_of(head, raw, y)
    for part in ("loss", "gradient", "curvature"):
        found = getattr(single, part)()
        assert found.dtype == np.float32
        assert_allclose(found, getattr(double, part)(), rtol=5e-3, atol=5e-4)


def test_curvature_is_positive(case):
    head, y = fitted(case)
    curvature = terms_of(head, raw_for(head), y).curvature()
    assert curvature.shape == (ROWS, head.n_outputs)
    assert (curvature >= 0).all()  # a row may say nothing of an output, as a zero does of μ
    assert (curvature.sum(axis=0) > 0).all()
    assert (curvature.sum(axis=1) > 0).all()


@pytest.mark.parametrize("rows", [ROWS, 3000])
def test_zero_raw_outputs_give_the_best_constant(case, rows):
    y = labels_for(case, rows, seed=4)
    weight = np.random.default_rng(4).uniform(0.2, 3, rows)
    head = case.fitted(y, weight)

    def mean_loss(constant):
        return np.average(head.loss(np.tile(constant, (rows, 1)), y), weights=weight)

    moves = 0.02 * np.vstack([np.eye(head.n_outputs), -np.eye(head.n_outputs)])
    # A mixture's start is a bounded number of EM steps that keep its components from collapsing.
    slack = 5e-4 if head.name == "mixture" else 1e-6
    assert min(map(mean_loss, moves)) >= mean_loss(0 * moves[0]) - slack


def test_predictions_follow_the_units(case):
    head, y = fitted(case)
    raw, changes = raw_for(head), [(1.0, 0.0)]
    changes += [(1e-6, 0.0), (1e9, 0.0)] * ("scale" in case.invariances)
    changes += [(1.0, 1e9)] * ("shift" in case.invariances)
    for scale, shift in changes:
        moved_y = shift + scale * y
        moved = case.fitted(moved_y)
        pairs = [(moved.predict(raw), head.predict(raw))]
        if head.has_distribution:
            pairs.append([h.distribution(raw[:20]).interval(0.8) for h in (moved, head)])
        for found, expected in pairs:
            assert_allclose((np.array(found) - shift) / scale, expected, rtol=1e-4, atol=1e-4)
        loss = moved.loss(raw.astype(np.float32), moved_y)
        assert_allclose(loss, head.loss(raw, y), rtol=1e-3, atol=1e-3)


def test_zero_weight_drops_a_row_and_the_scale_of_weights_is_nothing(case):
    y = labels_for(case, ROWS, seed=5)
    weight = np.random.default_rng(5).integers(0, 4, ROWS).astype(float)
    kept = weight > 0
    dropped = case.fitted(y[kept], weight[kept])
    raw = raw_for(dropped)
    for factor in (1.0, 1e-7, 3e11):
        head = case.fitted(np.where(kept, y, np.nan), factor * weight)
        assert_allclose(head.predict(raw), dropped.predict(raw), rtol=1e-5, atol=1e-6)
    assert dropped != case.fitted(y[kept])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_extreme_raw_outputs_stay_finite_and_plausible(case, dtype):
    head, y = fitted(case)
    raw = extreme_raw(head).astype(dtype)
    assert_finite_terms(head, raw, y)
    assert_plausible(head, head.predict(raw), y)
    tensor = torch.tensor(raw, requires_grad=True)
    loss = head.loss(tensor, y)
    loss.sum().backward()
    assert loss.isfinite().all()
    assert tensor.grad.isfinite().all()
    assert head.predict(tensor).isfinite().all()


def awkward_labels(head):
    ordinary = labels_for(head, 2000, seed=6)
    seven = 7.0 if head.accepts(np.array([7.0])) else 0.7
    tables = {
        "one row": np.array([seven]),
        "constant": np.full(100, seven),
        "all zero": np.zeros(100),
        "two values": np.repeat([100.0, 110.0] if seven == 7 else [0.2, 0.3], 50),
        "zero or one": np.repeat([0.0, 1.0], 50),
        "nearly all zero": np.append(np.zeros(1998), [seven, seven / 7]),
        "one wild label": np.append(ordinary, 1e12),
        "one tiny label": np.append(ordinary, 1e-60),
    }
    needs_zeros = head.options().get("variant") == "youtube"
    return {k: y for k, y in tables.items() if head.accepts(y) and not (needs_zeros and y.all())}


def test_awkward_labels_stay_finite_and_plausible(case, subtests):
    for name, y in awkward_labels(case).items():
        with subtests.test(name):
            head = case.fitted(y)
            zero, extreme = np.zeros((len(y), head.n_outputs)), extreme_raw(head, len(y))
            assert_finite_terms(head, zero.astype(np.float32), y)
            assert_finite_terms(head, extreme.astype(np.float32), y)
            assert_plausible(head, head.predict(extreme), y)
            if y.min() == y.max():
                assert_allclose(head.predict(zero), y, rtol=0.02 / len(y) ** 0.5, atol=1e-4)
            if head.has_distribution:
                assert np.isfinite(head.distribution(zero[:1]).quantile([0.1, 0.9])).all()


def test_survives_json_and_pickle(case):
    head, y = fitted(case)
    for original in (case, head):
        assert pickle.loads(pickle.dumps(original)) == original
        assert (
            heads.from_dict(json.loads(json.dumps(original.to_dict(), allow_nan=False))) == original
        )
    loaded, raw = heads.from_dict(json.loads(json.dumps(head.to_dict()))), raw_for(head)
    assert_array_equal(loaded.loss(raw, y), head.loss(raw, y))
    assert_array_equal(loaded.predict(raw), head.predict(raw))


def test_compact_form_starts_from_the_same_constant(case):
    head, y = fitted(case)
    small = head.compact()
    assert small == case.compact().fitted(y)
    assert small.n_outputs <= head.n_outputs
    assert_allclose(
        small.predict(np.zeros(small.n_outputs)), head.predict(np.zeros(head.n_outputs))
    )


def test_bad_labels_get_a_count_an_example_and_a_head_that_fits(case):
    y = labels_for(case, 50, seed=7)
    for bad in (np.nan, np.inf, -1.0, 0.0, 0.5, 100.0):
        spoiled = np.append(y, [bad, bad])
        if np.isfinite(bad) and case.accepts(spoiled):
            case.check(spoiled)
            continue
        advice = "Heads that fit: .*ordinal" if np.isfinite(bad) else "weight 0"
        for call in (case.check, case.fitted):
            with pytest.raises(ValueError, match=f"2 of 52 .* {bad}, at index 50.*{advice}"):
                call(spoiled)


def test_shapes_never_broadcast(case):
    head, y = fitted(case)
    raw = raw_for(head)
    loss = head.loss(raw, y)
    for convert in (np.asarray, torch.tensor):
        assert_allclose(head.loss(convert(raw), convert(y[:, None])), loss, rtol=1e-7)
        grid = convert(raw.reshape(20, 20, -1))
        assert_allclose(head.loss(grid, y.reshape(20, 20)).reshape(-1), loss, rtol=1e-7)
        assert_allclose(head.predict(grid).reshape(-1), head.predict(raw), rtol=1e-7)
        assert_allclose(head.loss(convert(raw[0]), y[0]), loss[0], rtol=1e-7)
        with pytest.raises(ValueError, match="labels of shape"):
            head.loss(convert(raw), y[:1])
        with pytest.raises(ValueError, match="raw outputs of shape"):
            head.loss(convert(np.hstack([raw, raw])), y)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_is_computed_in_single(case, dtype):
    head, y = fitted(case)
    raw = torch.tensor(raw_for(head) + 400 * np.eye(head.n_outputs)[0]).to(dtype)
    loss = head.loss(raw, y)
    assert loss.dtype == torch.float32
    assert loss.isfinite().all()
    assert_array_equal(loss, head.loss(raw.float(), y))


def test_an_empty_batch_has_no_loss_and_no_gradient(case):
    head, _ = fitted(case)
    raw, y = np.zeros((0, head.n_outputs), np.float32), np.zeros(0)
    assert head.loss(raw, y).shape == head.predict(raw).shape == (0,)
    assert terms_of(head, raw, y).curvature().shape == head.gradient(raw, y).shape == raw.shape
    bias = torch.zeros(head.n_outputs, requires_grad=True)
    total = head.loss(torch.tensor(raw) + bias, y).sum()
    total.backward()
    assert total == 0
    assert not bias.grad.any()
