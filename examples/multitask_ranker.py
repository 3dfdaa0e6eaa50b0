"""A video ranker with one trunk and two tasks: the chance of a click, and watch time after one.

Run `python examples/multitask_ranker.py`.
"""

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from lossfit import heads
from lossfit.torch import HeadLayer

SLATE = 10  # videos shown together


def slates(count, rng):
    """Features (count, SLATE, 6), clicks, seconds watched (NaN without a click), and the true
    expected seconds. The first feature is clickbait: it wins clicks and loses viewers."""
    x = rng.normal(size=(count, SLATE, 6))
    chance = 1 / (1 + np.exp(1 - x[..., 0] - 0.5 * x[..., 1]))
    mean_seconds = 60 * np.exp(0.5 * x[..., 2] + 0.3 * x[..., 1] - 0.6 * x[..., 0])
    clicked = rng.random(chance.shape) < chance
    seconds = np.where(clicked, rng.gamma(1.5, mean_seconds / 1.5), np.nan)
    return [torch.tensor(part).float() for part in (x, clicked, seconds, chance * mean_seconds)]


class Ranker(nn.Module):
    def __init__(self, watch_head):
        super().__init__()
        self.trunk = nn.Sequential(nn.Linear(6, 32), nn.SiLU())
        self.click = nn.Linear(32, 1)
        self.watch = HeadLayer(watch_head, in_features=32)

    def forward(self, x):
        hidden = self.trunk(x)
        return self.click(hidden).squeeze(-1), self.watch(hidden)


def train(head, x, clicked, seconds):
    # Weight 0 leaves the unclicked rows out, NaN labels and all.
    ranker = Ranker(head.fitted(seconds, sample_weight=clicked))
    optimizer = torch.optim.Adam(ranker.parameters(), 0.01)
    for _ in range(8):
        for rows in torch.randperm(len(x)).split(100):
            logit, raw = ranker(x[rows])
            # The head's loss has no units, so the two tasks need no balancing factor.
            loss = functional.binary_cross_entropy_with_logits(logit, clicked[rows])
            loss = loss + ranker.watch.loss(raw, seconds[rows], sample_weight=clicked[rows])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
    return ranker.requires_grad_(False)


def main():
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    (*shown, _), (x, _, _, truth) = slates(2000, rng), slates(2000, rng)
    scores = {"the truth": truth}
    for head in (heads.WeightedLogistic(), heads.Buckets(smoothing="two_hot")):
        ranker = train(head, *shown)
        logit, raw = ranker(x)
        scores[head.name] = logit.sigmoid() * ranker.watch.predict(raw)
    scores["clicks alone"] = logit
    earned = {
        name: truth.gather(1, score.argmax(1, keepdim=True)).mean().item()
        for name, score in scores.items()
    }
    for name, seconds in earned.items():
        print(f"Ranked by {name}, the top video earns {seconds:.1f} seconds")
    return earned


if __name__ == "__main__":
    main()
