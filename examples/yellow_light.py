"""A mixture density network for the yellow-light problem.

When the light turns yellow, a driver either stops at the line or speeds through. Where both happen,
the mean of the two is in the middle of the junction, where nobody ends up.

Run `python examples/yellow_light.py`. It draws yellow_light.png in the current folder.
"""

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import nn

from lossfit import heads
from lossfit.torch import HeadLayer

JUNCTION = (0, 25)  # metres past the stop line


def drivers(rows, rng):
    """Metres before the line when the light changes, and metres past it six seconds later."""
    distance = rng.uniform(10, 70, rows)
    stops = rng.random(rows) < 1 / (1 + np.exp((42 - distance) / 5))
    position = np.where(stops, rng.normal(-3, 1, rows), rng.normal(100 - distance, 4))
    return distance, position


def features(distance):
    return torch.tensor((distance[:, None] - 40) / 15).float()


def train(head, distance, position, steps=300):
    layer = HeadLayer(head.fitted(position), in_features=16)
    network = nn.Sequential(nn.Linear(1, 16), nn.Tanh(), layer)
    optimizer = torch.optim.Adam(network.parameters(), 0.03)
    x, y = features(distance), torch.tensor(position)
    for _ in range(steps):
        optimizer.zero_grad()
        layer.loss(network(x), y).backward()
        optimizer.step()
    return network.requires_grad_(False), layer


def draw(distance, position, grid, mean, mixture):
    figure = Figure(figsize=(10, 4.2), layout="constrained")
    left, right = figure.subplots(1, 2, sharex=True, sharey=True)
    left.plot(grid, mean, color="tab:red", linewidth=2.5)
    left.set(title="Squared error: the mean", ylabel="Metres past the line, six seconds later")
    pieces = mixture.highest_density(0.95).numpy()  # (rows, intervals, 2), padded with NaN
    step = grid[1] - grid[0]
    for low, high in pieces.transpose(1, 2, 0):
        bars = right.bar(grid, high - low, step, low, color="#b9d6ec", linewidth=0, zorder=1)
    (peak,) = right.plot(grid, mixture.mode(), ".", color="tab:blue", markersize=4, zorder=3)
    right.legend([peak, bars], ["Likeliest position", "95% of the probability"])
    right.set(title="Mixture head: both outcomes", ylim=(-12, 105))
    for axes in (left, right):
        axes.axhspan(*JUNCTION, color="gold", alpha=0.25, linewidth=0, zorder=0)
        axes.text(11, sum(JUNCTION) / 2, "The junction", verticalalignment="center")
        axes.scatter(distance[:700], position[:700], s=4, color="0.4", linewidths=0, zorder=2)
        axes.set(xlabel="Metres before the line when the light turns yellow", xlim=(10, 70))
    figure.savefig("yellow_light.png", dpi=100)


def main():
    torch.manual_seed(0)
    distance, position = drivers(2000, np.random.default_rng(0))
    grid = np.linspace(10, 70, 121)
    network, layer = train(heads.MSE(), distance, position)
    mean = layer.predict(network(features(grid)))
    network, layer = train(heads.Mixture(k=2), distance, position)
    mixture = layer.distribution(network(features(grid)))
    draw(distance, position, grid, mean, mixture)
    blocked = {}
    for name, predicted in [("squared error", mean), ("the mixture's mode", mixture.mode())]:
        blocked[name] = (
            ((predicted > JUNCTION[0]) & (predicted < JUNCTION[1])).double().mean().item()
        )
        print(f"By {name}, {blocked[name]:.0%} of drivers end up in the junction")
    return blocked


if __name__ == "__main__":
    main()
