"""Each head's loss as it is usually written in PyTorch.

A function gets the fitted head and the labels, does untimed whatever a careful user does once
for the whole data set (such as finding each label's class), and returns raw outputs -> mean loss.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from coral_pytorch.dataset import levels_from_labelbatch
from coral_pytorch.losses import coral_loss
from hl_gauss_pytorch import HLGaussLoss
from torch import Tensor
from torch import distributions as td
from torch.nn import functional as fn

from lossfit import heads

Loss = Callable[[Tensor], Tensor]


class Pair(NamedTuple):
    label: str
    head: heads.Head
    peer: str
    usual: Callable[[Any, Tensor], Loss]
    max_rows: float = math.inf


def likelihood(family: Callable[..., td.Distribution]) -> Callable[[Any, Tensor], Loss]:
    return lambda head, y: lambda raw: -family(*raw.unbind(-1)).log_prob(y).mean()


def point(loss: Callable[[Tensor, Tensor], Tensor]) -> Callable[[Any, Tensor], Loss]:
    return lambda head, y: lambda raw: loss(raw.squeeze(-1), y)


def hurdle(family: Callable[..., td.Distribution]) -> Callable[[Any, Tensor], Loss]:
    def loss(raw: Tensor, y: Tensor) -> Tensor:
        logit, *rest = raw.unbind(-1)
        positive = (y > 0).float()
        amount = family(*rest).log_prob(torch.where(y > 0, y, 1.0))
        return fn.binary_cross_entropy_with_logits(logit, positive) - (positive * amount).mean()

    return lambda head, y: lambda raw: loss(raw, y)


def lognormal(mu: Tensor, sigma: Tensor) -> td.Distribution:
    return td.LogNormal(mu, fn.softplus(sigma).clamp(min=1e-4))


def gamma(log_mean: Tensor, log_shape: Tensor) -> td.Distribution:
    return td.Gamma(log_shape.exp(), (log_shape - log_mean).exp())


def mixture(head: Any, y: Tensor) -> Loss:
    def loss(raw: Tensor) -> Tensor:
        logits, loc, log_scale = raw.chunk(3, -1)
        parts = td.Normal(loc, log_scale.exp())
        return -td.MixtureSameFamily(td.Categorical(logits=logits), parts).log_prob(y).mean()

    return loss


def beta(head: Any, y: Tensor) -> Loss:
    def loss(raw: Tensor) -> Tensor:
        above_zero, below_one, logit, log_total = raw.unbind(-1)
        positive, inside = (y > 0).float(), (y > 0) & (y < 1)
        mean, total = logit.sigmoid(), log_total.exp()
        between = td.Beta(mean * total, (1 - mean) * total).log_prob(torch.where(inside, y, 0.5))
        atoms = fn.binary_cross_entropy_with_logits(above_zero, positive)
        atoms = atoms + fn.binary_cross_entropy_with_logits(below_one, inside.float(), positive)
        return atoms - (inside * between).mean()

    return loss


def von_mises(head: Any, y: Tensor) -> Loss:
    def family(along: Tensor, across: Tensor, log_concentration: Tensor) -> td.Distribution:
        return td.VonMises(torch.atan2(across, along), log_concentration.exp())

    return likelihood(family)(head, y * (math.tau / head.period))


def classes(head: Any, y: Tensor) -> Tensor:
    return head.binning.bucket_of(y)


def cross_entropy(head: Any, y: Tensor) -> Loss:
    index = classes(head, y)
    return lambda raw: fn.cross_entropy(raw, index)


def bucketized_cross_entropy(head: Any, y: Tensor) -> Loss:
    edges = y.new_tensor(head.binning.cuts_at)
    return lambda raw: fn.cross_entropy(raw, torch.bucketize(y, edges, right=True))


def hl_gauss(head: Any, y: Tensor) -> Loss:
    low, high = float(head.binning.low[0]), float(head.binning.high[-1])
    loss = HLGaussLoss(low, high, head.n_outputs, sigma_to_bin_ratio=head.width).to(y.device)
    return lambda raw: loss(raw, y)


def coral(head: Any, y: Tensor, prepared: bool = True) -> Loss:
    """CORAL's own layer adds a bias for each threshold to one score."""
    index, count = classes(head, y), len(head.binning.mass)
    bias = torch.linspace(2, -2, count - 1, device=y.device, requires_grad=True)
    levels = (index[:, None] > torch.arange(count - 1, device=y.device)).float()

    def loss(raw: Tensor) -> Tensor:
        bias.grad = None
        wanted = levels if prepared else levels_from_labelbatch(index, count).to(y.device)
        return coral_loss(raw + bias, wanted)

    return loss


def cumulative_logit(head: Any, y: Tensor) -> Loss:
    index, count = classes(head, y), len(head.binning.mass)
    steps = torch.full((count - 1,), -2.0, device=y.device, requires_grad=True)

    def loss(raw: Tensor) -> Tensor:
        steps.grad = None
        score, log_scale = raw.unbind(-1)
        thresholds = fn.pad(
            fn.pad(steps.exp().cumsum(0) - 3, (1, 0), value=-1e4), (0, 1), value=1e4
        )
        scale = log_scale.exp()
        lower, upper = (((thresholds[k] - score) / scale).sigmoid() for k in (index, index + 1))
        return -(upper - lower).clamp(min=1e-12).log().mean()

    return loss


def pinball(head: Any, y: Tensor) -> Loss:
    levels = torch.tensor(head.levels, device=y.device)

    def loss(raw: Tensor) -> Tensor:
        error = y[:, None] - raw
        return torch.maximum(levels * error, (levels - 1) * error).sum(-1).mean()

    return loss


def tweedie(log_mean: Tensor, y: Tensor) -> Tensor:
    return (2 * y * (-0.5 * log_mean).exp() + 2 * (0.5 * log_mean).exp()).mean()


def weighted_logistic(logit: Tensor, y: Tensor) -> Tensor:
    return (y * fn.softplus(-logit) + fn.softplus(logit)).mean()


TD, FN, PLAIN = "torch.distributions", "torch.nn.functional", "plain operations"
SMOOTHED = {"edges": "width", "smoothing": "gaussian"}
PAIRS = [
    Pair("ziln", heads.ZILN(), TD, hurdle(lognormal)),
    Pair("mixture, 2 normals", heads.Mixture(k=2), TD, mixture),
    Pair("mixture, 5 normals", heads.Mixture(k=5), TD, mixture),
    Pair(
        "buckets, 32 smoothed", heads.Buckets(**SMOOTHED, width=0.75), "hl-gauss-pytorch", hl_gauss
    ),
    Pair(
        "buckets, 100 smoothed",
        heads.Buckets(n_buckets=100, **SMOOTHED, width=2.0),
        "hl-gauss-pytorch",
        hl_gauss,
        2**18,
    ),
    Pair(
        "ordinal, one scale",
        heads.Ordinal(row_scale=False),
        "coral-pytorch, levels made beforehand",
        coral,
    ),
    Pair(
        "ordinal, one scale",
        heads.Ordinal(row_scale=False),
        "coral-pytorch, levels made in the step",
        lambda head, y: coral(head, y, prepared=False),
        4096,
    ),
    Pair(
        "ordinal, 5 levels",
        heads.Ordinal(n_buckets=5, edges="mass", row_scale=False),
        "coral-pytorch, levels made beforehand",
        coral,
    ),
    Pair("ordinal", heads.Ordinal(), f"{PLAIN}, classes found beforehand", cumulative_logit),
    Pair("buckets", heads.Buckets(), f"{FN}, classes found beforehand", cross_entropy),
    Pair("buckets", heads.Buckets(), f"{FN}, classes found in the step", bucketized_cross_entropy),
    Pair("mse", heads.MSE(), FN, point(fn.mse_loss)),
    Pair("mae", heads.MAE(), FN, point(fn.l1_loss)),
    Pair("huber", heads.Huber(), FN, point(fn.huber_loss)),
    Pair("quantile", heads.Quantile(), PLAIN, pinball),
    Pair("tweedie", heads.Tweedie(), PLAIN, point(tweedie)),
    Pair("weighted_logistic", heads.WeightedLogistic(), PLAIN, point(weighted_logistic)),
    Pair("zi_gamma", heads.ZIGamma(), TD, hurdle(gamma)),
    Pair("normal", heads.Normal(), TD, likelihood(lambda m, s: td.Normal(m, s.exp()))),
    Pair("laplace", heads.Laplace(), TD, likelihood(lambda m, s: td.Laplace(m, s.exp()))),
    Pair(
        "student_t",
        heads.StudentT(),
        TD,
        likelihood(lambda m, s, df: td.StudentT(2 + df.exp(), m, s.exp())),
    ),
    Pair("lognormal", heads.LogNormal(), TD, likelihood(lognormal)),
    Pair("gamma", heads.Gamma(), TD, likelihood(gamma)),
    Pair("beta", heads.Beta(), TD, beta),
    Pair("poisson", heads.Poisson(), TD, likelihood(lambda m: td.Poisson(m.exp()))),
    Pair("geometric", heads.Geometric(), TD, likelihood(lambda m: td.Geometric(logits=-m))),
    Pair(
        "negative_binomial",
        heads.NegativeBinomial(),
        TD,
        likelihood(lambda m, k: td.NegativeBinomial(k.exp(), logits=m - k)),
    ),
    Pair("von_mises", heads.VonMises(), TD, von_mises),
]
