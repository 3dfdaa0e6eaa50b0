"""One sweep: every head gives NumPy's loss and gradient on PyTorch, JAX and TensorFlow.

Each library runs in a process of its own, along with Keras, which picks its backend only once.
Run `python tests/test_array_libraries.py jax FOLDER` to see one library's failure in full.
"""

import gc
import math
import os
import subprocess
import sys
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path

import keras_checks
import numpy as np
import pytest
from head_cases import plays
from network_cases import (
    DEFAULTS,
    OPTIONS,
    ROWS,
    Expectile,
    assert_close,
    batch_for,
    shared_gradient,
)
from scipy import special

from lossfit import backend, distributions, heads

CASES = [*DEFAULTS, *OPTIONS, heads.Buckets(smoothing="laplace"), heads.Mixture(family="von_mises")]
# TensorFlow is slow to build a graph. These reach all the functions that meet unknown shapes.
GRAPHS = [heads.ZILN(), heads.Ordinal(), heads.Mixture(), heads.Quantile(), OPTIONS[0]]


class Torch:
    def __init__(self):
        import torch

        self.torch, self.array = torch, torch.tensor

    def differentiate(self, function, *arrays, as_graph=False):
        """The outputs, and the gradient of the first one's sum in the first two arrays."""
        inputs = [self.array(x, requires_grad=k < 2) for k, x in enumerate(arrays)]
        outputs = function(*inputs)
        return outputs, self.torch.autograd.grad(outputs[0].sum(), inputs[:2], allow_unused=True)


class Jax:
    def __init__(self):
        # These settings compile several times as fast.
        flags = "--xla_cpu_parallel_codegen_split_count=1"
        os.environ.update(XLA_FLAGS=flags, JAX_DISABLE_MOST_OPTIMIZATIONS="1")
        import jax

        self.jax, self.array, self.steps = jax, jax.numpy.asarray, {}

    def differentiate(self, function, *arrays, as_graph=True):
        def total(*inputs):
            outputs = function(*inputs)
            return outputs[0].sum(), outputs

        step = self.jax.jit(self.jax.grad(total, (0, 1), has_aux=True))
        return self.steps.setdefault(function, step)(*arrays)[::-1]


class TensorFlow:
    def __init__(self):
        import tensorflow as tf

        tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})
        self.tf, self.array, self.steps = tf, tf.constant, {}

    def differentiate(self, function, *arrays, as_graph=False):
        def step(*inputs):
            with self.tf.GradientTape() as tape:
                tape.watch(inputs[:2])
                outputs = function(*inputs)
            return outputs, tape.gradient(outputs[0], inputs[:2])

        if as_graph:  # one that does not know the number of rows
            shapes = [x.shape if k == 1 else (None, *x.shape[1:]) for k, x in enumerate(arrays)]
            specs = [self.tf.TensorSpec(s, x.dtype) for s, x in zip(shapes, arrays, strict=True)]
            step = self.tf.function(step, input_signature=specs, autograph=False)
        return self.steps.setdefault(function, step)(*map(self.array, arrays))


LIBRARIES = {"torch": Torch, "jax": Jax, "tensorflow": TensorFlow}


def single(*arrays):
    return [np.asarray(x, np.float32) for x in arrays]


def check_head(library, case):
    head, raw, y, _ = batch_for(case)
    y = np.where(y % 1, 0.999 * y, y)  # off the buckets' edges, where rounding picks the side
    extreme = np.random.default_rng(2).choice([-1e4, 0.0, 1e4], raw.shape)

    def everything(raw, shared, y):
        shared = None if head.shared is None else shared
        log_prob = head.distribution(raw, shared).log_prob(y) if head.has_distribution else y
        return head.loss(raw, y, shared), head.predict(raw, shared), log_prob

    def run(raw):
        shared = np.zeros(1) if head.shared is None else head.shared
        arrays = single(raw, shared, np.resize(y, len(raw)))
        return library.differentiate(everything, *arrays, as_graph=case in GRAPHS)

    outputs, (gradient, _) = run(np.vstack([raw, extreme]))
    for found, expected in zip(outputs, everything(raw, head.shared, y), strict=True):
        assert_close(found[:ROWS], expected)
    assert_close(gradient[:ROWS], head.gradient(raw, y))
    for found in (*outputs[:2], gradient):
        assert np.isfinite(backend.to_numpy(found)).all()
    if head.shared is not None:
        expected = shared_gradient(head, raw, y, np.full(ROWS, 2.0))
        assert_close(run(np.vstack([raw, raw]))[1][1], expected, 1e-2)


def loss_and_gradient(library, head, raw, y, dtype=np.float32):
    arrays = np.asarray(raw, dtype), np.zeros(1, np.float32), np.asarray(y, np.float32)
    (loss,), (gradient, _) = library.differentiate(lambda x, _, y: (head.loss(x, y),), *arrays)
    return backend.to_numpy(loss), backend.to_numpy(gradient)


def check_unused_branch(library):
    loss, gradient = loss_and_gradient(library, heads.ZILN(), [[-math.log(3), 0.3, -0.2]], [0])
    assert_close(loss, [0.28768])
    assert gradient[0, 1:].tolist() == [0, 0]


def check_softplus_has_half_slope_at_zero(library):
    slope = library.differentiate(lambda x, _: (backend.of(x).softplus(x),), *single([0], [0]))
    assert_close(slope[1][0], [0.5])


def check_kinks_have_no_slope(library):
    assert loss_and_gradient(library, heads.MAE(), [[2]], [2])[1].tolist() == [[0]]


def check_normal_tail(library):
    z = library.array(np.float32([-6]))
    assert_close(1e9 * backend.to_numpy(backend.of(z).ndtr(z)), [1e9 * special.ndtr(-6)])
    head = heads.Ordinal(link="probit", row_scale=False).fitted([0, 1])
    score = np.array([2.0, 6.0, 30.0])
    loss, gradient = loss_and_gradient(library, head, score[:, None], np.zeros(3))
    assert_close(loss, -special.log_ndtr(-score))
    assert_close(gradient[:, 0], math.sqrt(2 / math.pi) / special.erfcx(score / math.sqrt(2)))


def check_vanishing_mixture_weight(library):
    def log_prob(*means):
        parts = [distributions.Normal(mean, 1.0) for mean in means]
        return (distributions.Mixture(parts, [0.0, 1.0]).log_prob(0.0),)

    assert_close(library.differentiate(log_prob, *single([0], [50]))[0][0], [-1250.92], 1e-5)


def check_extreme_concentration(library):
    def log_prob(concentration, loc):
        return (distributions.VonMises(loc, concentration).log_prob(0.0),)

    (found,), gradients = library.differentiate(log_prob, *single([1e-6, 1e6], [0, 0]))
    assert_close(found, [-1.8379, 5.9888], 1e-4)
    assert all(np.isfinite(backend.to_numpy(gradient)).all() for gradient in gradients)


def check_shapes_never_broadcast(library):
    raw, y = map(library.array, single([[1], [2], [3]], [[1], [2], [5]]))
    assert_close(heads.MSE().loss(raw, y), [0, 0, 4])
    with pytest.raises(ValueError, match="labels of shape"):
        heads.MSE().loss(raw, y[:1])


def check_half_precision(library):
    loss, gradient = loss_and_gradient(library, heads.MSE(), [[400]], [0], np.float16)
    assert (loss.tolist(), gradient.tolist()) == ([160000], [[800]])


def check_label_outside_the_buckets(library):
    head = heads.Buckets(edges=[0, 1, 2])
    assert_close(loss_and_gradient(library, head, [[0, 0]], [200])[1], [[0.5, -0.5]])


def check_empty_batch(library):
    head = batch_for(heads.Ordinal()).head
    loss, gradient = loss_and_gradient(library, head, np.zeros((0, 2)), [])
    assert (loss.shape, gradient.shape) == ((0,), (0, 2))


def check_whole_number_labels(library):
    arrays = *single([[0.5]], [0]), np.int32([3])
    (loss,), _ = library.differentiate(lambda x, _, y: (heads.Poisson().loss(x, y),), *arrays)
    assert_close(loss, heads.Poisson().loss([[0.5]], [3]))


def check_a_length_for_each_row(library):
    _, y, length = plays(400 + ROWS)
    head = heads.WatchTime().fitted(y[ROWS:], context=length[ROWS:])
    raw = np.random.default_rng(0).normal(size=(ROWS, head.n_outputs))
    raw, y, length = single(raw, y[:ROWS], np.r_[np.nan, 0, length[2:ROWS]])

    def everything(raw, _, y, length):
        given = head.given(length)
        dist = given.distribution(raw)
        return given.loss(raw, y), given.predict(raw), dist.log_prob(y), dist._log_at_least(y)

    outputs, (gradient, _) = library.differentiate(everything, raw, *single([0]), y, length)
    for found, expected in zip(outputs, everything(raw, None, y, length), strict=True):
        assert_close(found, expected)
    assert_close(gradient, head.gradient(raw, y, context=length))


def check_a_users_head(library):
    assert_close(loss_and_gradient(library, Expectile(), [[0], [2]], [1, 1])[1], [[-1.8], [0.2]])


def check_other_statistics_come_back_in_the_library(library):
    head, raw, _, _ = batch_for(heads.ZILN())
    native = library.array(raw[:2].astype(np.float32))
    found = head.distribution(native).quantile([0.5, 0.9])
    assert backend.of(found) is backend.of(native)
    assert_close(found, head.distribution(raw[:2]).quantile([0.5, 0.9]))


FAULTS = [
    check_unused_branch,
    check_softplus_has_half_slope_at_zero,
    check_kinks_have_no_slope,
    check_normal_tail,
    check_vanishing_mixture_weight,
    check_extreme_concentration,
    check_shapes_never_broadcast,
    check_half_precision,
    check_label_outside_the_buckets,
    check_empty_batch,
    check_whole_number_labels,
    check_a_length_for_each_row,
    check_a_users_head,
    check_other_statistics_come_back_in_the_library,
]


def check_vmap(jax, case):
    head, raw, y, _ = batch_for(case)
    loss, gradient = jax.jit(jax.vmap(jax.value_and_grad(head.loss)))(*single(raw, y))
    assert_close(loss, head.loss(raw, y))
    assert_close(gradient, head.gradient(raw, y))


def sweep(name):
    library = LIBRARIES[name]()
    checks = [(check_head, library, case) for case in CASES]
    checks += [(check, library) for check in FAULTS]
    if name == "jax":
        checks += [(check_vmap, library.jax, case) for case in (heads.ZILN(), heads.Ordinal())]
    for check, *arguments in checks:
        print(check.__name__, *arguments[1:], flush=True)
        check(*arguments)


def hide(packages):
    """As if they were not installed: Keras imports all that it finds."""

    class Finder(PathFinder):
        @classmethod
        def find_spec(cls, name, path=None, target=None):
            return None if name in packages else super().find_spec(name, path, target)

    sys.meta_path[sys.meta_path.index(PathFinder)] = Finder


def main(name, folder):
    gc.disable()  # it would take a fifth of the time
    os.environ.update(KERAS_BACKEND=name, KERAS_HOME=folder)
    unneeded = {"lightgbm", "sklearn", "matplotlib", "pandas", *LIBRARIES} - {name}
    assert not unneeded.intersection(sys.modules)
    hide(unneeded)
    if name == "torch":
        import distributed_checks

        distributed_checks.run(Path(folder))
    sweep(name)
    keras_checks.run(Path(folder))
    sys.stdout.flush()
    os._exit(0)  # unloading the library takes a second


@pytest.mark.parametrize("name", LIBRARIES)
def test_a_library_alone_agrees_with_numpy_and_trains(name, tmp_path):
    if not (find_spec(name) and find_spec("keras")):
        pytest.skip(f"{name} or Keras is not installed")
    command = [sys.executable, __file__, name, tmp_path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, f"{done.stdout.splitlines()[-1:]}\n{done.stderr[-4000:]}"
    assert done.stdout.count("check_head") == len(CASES)
    assert done.stdout.endswith(f"Keras on {name}\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
