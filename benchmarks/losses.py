"""Loss plus backward pass of `HeadLayer`, against the usual PyTorch code for every head.

Run `python -m benchmarks.losses`. A ratio above 1 means that lossfit is faster.
"""

import argparse
import math
import time
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from benchmarks.usual_losses import PAIRS, Loss, Pair
from lossfit import heads
from lossfit.torch import HeadLayer

ROWS = (256, 4096, 65536, 1048576)
FITTED_ROWS = 20000
MIN_ROUNDS = 3
Step = Callable[[], object]


def labels_for(head: heads.Head, rows: int) -> np.ndarray:
    """Labels of order one within the head's support, so that no peer needs them rescaled."""
    rng = np.random.default_rng(0)
    amount, chance = rng.lognormal(0, 0.5, rows), rng.random(rows)
    candidates = [
        rng.normal(size=rows) if head.period is None else chance * head.period,
        np.where(chance < 0.6, 0, amount),
        amount,
        rng.poisson(3 * amount).astype(float),
        np.clip(1.2 * chance - 0.1, 0, 1),
    ]
    return next(y for y in candidates if head.accepts(y))


def fastest(steps: Sequence[Step], seconds: float, device: torch.device) -> list[float]:
    """Each step's best time. They take turns, so that a busy machine slows all alike."""

    def timed(step: Step, calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            step()
        if device.type != "cpu":
            torch.accelerator.synchronize(device)
        return (time.perf_counter() - start) / calls

    first = [timed(step, 1) for step in steps]  # also compiles, and warms the caches
    calls = 10 if min(first) < 0.002 or device.type != "cpu" else 1
    best, rounds, end = [math.inf] * len(steps), 0, time.perf_counter() + seconds
    while rounds < MIN_ROUNDS or time.perf_counter() < end:
        best = [min(so_far, timed(step, calls)) for so_far, step in zip(best, steps, strict=True)]
        rounds += 1
    return best


def measure(pair: Pair, rows: int, options: argparse.Namespace) -> list[float]:
    """Seconds for our step, for the usual one, and to copy as many bytes as a step must move."""
    labels = labels_for(pair.head, max(rows, FITTED_ROWS))
    head = pair.head.fitted(labels[:FITTED_ROWS])
    layer = HeadLayer(head).to(options.device)
    y = torch.tensor(labels[:rows], dtype=torch.float32, device=options.device)
    raw = (0.5 * torch.randn(rows, head.n_outputs, device=options.device)).requires_grad_()

    def ours(raw: Tensor) -> Tensor:
        return layer.loss(raw, y)

    def step(loss: Loss) -> Step:
        def run() -> None:
            raw.grad = None
            if head.shared is not None:
                layer.shared.grad = None
            loss(raw).backward()

        return run

    if options.compile:
        torch.compiler.reset()  # or the many heads would reach the limit on recompiling
    compiled = torch.compile(ours, fullgraph=True) if options.compile else ours
    steps = [step(compiled), step(pair.usual(head, y))]
    if options.device.type != "cpu":
        # A step reads the raw outputs and the labels, and writes the gradient.
        source = raw.new_empty(raw.numel() + rows // 2)
        target = torch.empty_like(source)
        steps.append(lambda: target.copy_(source))
    return fastest(steps, options.seconds, options.device)


def print_table(title: str, columns: Sequence[str], lines: Sequence[Sequence[str]]) -> None:
    print(f"\n{title}\n")
    for cells in [columns, ["---"] * len(columns), *lines]:
        print(f"| {' | '.join(cells)} |")


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", type=torch.device, default="cpu", help="cpu or cuda")
    parser.add_argument("--compile", action="store_true", help="compile our side")
    parser.add_argument("--threads", type=int, default=1, help="for both sides")
    parser.add_argument("--rows", type=int, nargs="+", default=ROWS)
    parser.add_argument("--heads", nargs="+", choices=heads.names(), default=heads.names())
    parser.add_argument("--seconds", type=float, default=0.4, help="of timing for each figure")
    parser.add_argument("--no-validation", action="store_true", help="in torch.distributions")
    options = parser.parse_args(arguments)
    if options.device.type == "cuda" and not torch.cuda.is_available():
        parser.error("PyTorch finds no CUDA device.")
    torch.set_num_threads(options.threads)
    torch.manual_seed(0)
    if options.no_validation:
        torch.distributions.Distribution.set_default_validate_args(False)

    ratios, shares, sizes = [], [], [f"{rows:,} rows" for rows in options.rows]
    for pair in (pair for pair in PAIRS if pair.head.name in options.heads):
        times = [measure(pair, n, options) if n <= pair.max_rows else [] for n in options.rows]
        extra = f"{1e6 * (times[0][0] - times[0][1]):+.0f}" if times[0] else ""
        cells = [f"{found[1] / found[0]:.2f}" if found else "" for found in times]
        ratios.append([pair.label, pair.peer, *cells, extra])
        ours = [f"{1e6 * t[0]:,.0f} ({t[2] / t[0]:.0%})" if t[2:] else "" for t in times]
        shares.append([pair.label, *ours])
    mode = "compiled" if options.compile else "eager"
    setting = f"{mode}, {options.device}, threads: {options.threads}, torch {torch.__version__}"
    columns = ["Head", "Usual code", *sizes, f"Our extra µs at {sizes[0]}"]
    print_table(f"The usual code's time over ours ({setting})", columns, ratios)
    if options.device.type != "cpu":
        title = "Our µs for a step, and our share of the device's copy bandwidth"
        print_table(title, ["Head", *sizes], shares)


if __name__ == "__main__":
    main()
