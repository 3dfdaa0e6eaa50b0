"""What the network sees of a table: bounded numbers, ramps over them, and codes for levels."""

import itertools
from typing import NamedTuple, Self

import numpy as np

MOST_ROWS = 50_000  # enough to place the quantiles
RAMPS_PER_COLUMN, MOST_RAMPS = 12, 512
ROWS_PER_RAMP = 50
MOST_LEVELS = 10_000  # of a category, which lists its commonest first; the rest count as gaps
FURTHEST = 6.0  # of a number, in spreads


class Encoding(NamedTuple):
    """Columns that were constant in training are left out."""

    numeric: np.ndarray  # columns
    scaling: np.ndarray  # (4, numeric): the least, the greatest, the median and the spread
    gappy: np.ndarray  # columns that get a flag for their gaps
    ramp_source: np.ndarray  # places in `numeric`
    ramp_ends: np.ndarray  # (2, ramps), as scaled numbers
    categorical: np.ndarray  # columns
    levels: np.ndarray  # of each of those; one more code stands for a gap

    @classmethod
    def fit(cls, X: np.ndarray, levels: dict[int, int | None], rows: np.ndarray) -> Self:
        """For the columns that `levels` names."""
        numeric, scaling, gappy, categorical, knots = [], [], [], [], []
        ramps = min(RAMPS_PER_COLUMN, MOST_RAMPS // (len(levels) or 1), len(rows) // ROWS_PER_RAMP)
        for column, count in levels.items():
            values = X[rows, column]
            gaps, finite = np.isnan(values), values[np.isfinite(values)]
            varies, has_gaps = finite.size and finite.min() < finite.max(), 0 < gaps.mean() < 1
            if count is not None:
                categorical += [column] if varies or has_gaps else []
                continue
            gappy += [column] if has_gaps else []
            if varies:
                few = finite[:: -(-len(finite) // MOST_ROWS)].astype(float)
                numeric.append(column)
                scaling.append(_scaling(few, float(finite.min()), float(finite.max())))
                knots.append(_knots(_scaled(few, np.array(scaling[-1])), ramps))
        ends = [(low, high) for row in knots for low, high in itertools.pairwise(row)]
        return cls(
            np.array(numeric, np.int64),
            np.reshape(scaling, (-1, 4)).T,
            np.array(gappy, np.int64),
            np.array([place for place, row in enumerate(knots) for _ in row[1:]], np.int64),
            np.reshape(ends, (-1, 2)).T.astype(np.float32),
            np.array(categorical, np.int64),
            np.array([levels[column] for column in categorical], np.int64).clip(max=MOST_LEVELS),
        )

    def numbers(self, X: np.ndarray) -> np.ndarray:
        """The scaled numbers, with a gap at the median, and then the flags."""
        scaled = np.nan_to_num(_scaled(X[:, self.numeric].astype(float), self.scaling))
        return np.hstack([scaled, np.isnan(X[:, self.gappy])], dtype=np.float32)

    def codes(self, X: np.ndarray, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Rows of the one embedding table that all the categories share."""
        values, sizes = X[:, self.categorical][rows], self.levels + 1
        codes = np.where(values < self.levels, values, self.levels).astype(np.int64)
        return codes + np.cumsum(sizes) - sizes

    @property
    def n_codes(self) -> int:
        return int(np.sum(self.levels + 1))

    def owners(self, embedding_size: int) -> np.ndarray:
        """The column behind each input of the network: numbers, flags, ramps and embeddings."""
        embedded = np.repeat(self.categorical, embedding_size)
        return np.concatenate([self.numeric, self.gappy, self.numeric[self.ramp_source], embedded])

    def check(self, n_features: int) -> None:
        """Refuse parts from a file that do not fit each other or the table."""
        limits = [
            *((part, n_features) for part in (self.numeric, self.gappy, self.categorical)),
            (self.ramp_source, len(self.numeric)),
            (self.levels, np.inf),
        ]
        if not (
            all(x.ndim == 1 and x.dtype.kind == "i" and (x >= 0).all() for x, _ in limits)
            and all((x < limit).all() for x, limit in limits)
            and self.levels.shape == self.categorical.shape
            and self.scaling.shape == (4, len(self.numeric))
            and self.ramp_ends.shape == (2, len(self.ramp_source))
            and (self.scaling[3] > 0).all()
            and (self.ramp_ends[0] < self.ramp_ends[1]).all()
        ):
            raise ValueError("the network's inputs do not match the columns")


def _scaling(values: np.ndarray, least: float, greatest: float) -> tuple[float, ...]:
    low, median, high = np.quantile(values, [0.1, 0.5, 0.9])
    # For a bell curve this is the standard deviation. A column of mostly one value has none.
    return least, greatest, median, (high - low) / 2.56 or (greatest - least) / 2


def _scaled(values: np.ndarray, scaling: np.ndarray) -> np.ndarray:
    """Straight near the median, logarithmic in the tails, and flat beyond the training range."""
    least, greatest, median, spread = scaling
    distance = (values.clip(least, greatest) - median) / spread
    return (2 * np.arcsinh(distance / 2)).clip(-FURTHEST, FURTHEST)


def _knots(scaled: np.ndarray, ramps: int) -> np.ndarray:
    quantiles = np.quantile(scaled, np.linspace(0, 1, ramps + 1), method="nearest")
    knots = np.unique(quantiles.round(4))
    return knots if len(knots) > 2 else knots[:0]  # one ramp would repeat the number
