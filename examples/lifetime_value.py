"""A network for customer lifetime value, with the ZILN head and with squared error.

Most customers spend nothing and a few spend a great deal. Run `python examples/lifetime_value.py`.
"""

import numpy as np
import torch
from torch import nn

from lossfit import heads, metrics
from lossfit.torch import HeadLayer


def customers(rows, rng):
    """Features, next year's spend in dollars, and its true mean."""
    x = rng.normal(size=(rows, 8))
    returns = 1 / (1 + np.exp(1.5 - x[:, 0] - 0.5 * x[:, 1]))
    log_median = 4 + 0.6 * x[:, 1] + 0.4 * np.abs(x[:, 2])
    spend = (rng.random(rows) < returns) * rng.lognormal(log_median, 1.4)
    return torch.tensor(x).float(), torch.tensor(spend), returns * np.exp(log_median + 1.4**2 / 2)


def train(head, x, y):
    layer = HeadLayer(head.fitted(y), in_features=32)  # the labels stay in dollars
    network = nn.Sequential(nn.Linear(8, 32), nn.SiLU(), layer)
    optimizer = torch.optim.AdamW(network.parameters(), 0.01, weight_decay=0.1)
    for _ in range(12):
        for rows in torch.randperm(len(x)).split(512):
            optimizer.zero_grad()
            layer.loss(network(x[rows]), y[rows]).backward()
            optimizer.step()
    return network.requires_grad_(False), layer


def main():
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    (x, y, _), (new_x, new_y, truth) = customers(10000, rng), customers(20000, rng)
    errors = {}
    for head in (heads.MSE(), heads.ZILN()):
        network, layer = train(head, x, y)
        predicted = layer.predict(network(new_x)).numpy()
        errors[head.name] = np.abs(predicted - truth).mean()
        print(
            f"{head.name}: Gini {metrics.normalized_gini(new_y.numpy(), predicted):.3f}, "
            f"predicted / actual total {predicted.sum() / new_y.sum():.2f}, "
            f"mean distance from the true mean ${errors[head.name]:.0f}"
        )
    spend = layer.distribution(network(new_x[:3]))
    for mean, nothing, large in zip(spend.mean(), spend.prob_zero(), spend.sf(500), strict=True):
        print(f"A customer worth ${mean:.0f}: {nothing:.0%} spends nothing, {large:.1%} over $500")
    return errors


if __name__ == "__main__":
    main()
