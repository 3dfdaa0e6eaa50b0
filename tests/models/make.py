"""Write the current format's stored model files: python tests/models/make.py [NAME ...]

Every later release must load them, so leave the folders of released versions as they are.
"""

import json
import sys
from pathlib import Path

import numpy as np
import polars as pl

from lossfit import Regressor, heads, model_file

ROWS, NEW_ROWS, LEVELS = 1200, 8, [0.1, 0.5, 0.9]
PARAMS = {
    "lightgbm": {"num_iterations": 6, "learning_rate": 0.4, "num_leaves": 4},
    "xgboost": {"num_boost_round": 6, "learning_rate": 0.4, "max_leaves": 4, "smooth_start": False},
    "mlp": {"members": 2, "width": 8, "depth": 2, "max_rounds": 4, "learning_rate": 0.05},
}


def examples():
    """Features, and for each file a head and its labels."""
    rng = np.random.default_rng(0)
    city, day, age = rng.integers(0, 3, ROWS), rng.integers(0, 365, ROWS), rng.normal(size=ROWS)
    columns = {
        "city": np.array(["Oslo", "Lima", "São Paulo"])[city],
        "day": np.datetime64("2024-01-01") + day,
        "age": np.where(rng.random(ROWS) < 0.1, np.nan, age.round(2)),
        "member": rng.random(ROWS) < 0.5,
    }
    columns["length"] = length = 5.0 + day % 20
    score = 0.5 * age + 0.6 * (city == 1) + day / 365 + 0.5 * rng.normal(size=ROWS)
    spend = (rng.normal(age + 0.5) > 0) * np.exp(2 + score)
    # No one family fits this, so that "auto" blends several.
    mixed = np.where(city == 0, spend, (spend > 0) * rng.gamma(np.where(city == 1, 0.5, 30)))
    order = ["low", "mid", "high"]
    return pl.DataFrame(columns, nan_to_null=True), {
        "auto": ("auto", mixed),
        "mse": ("mse", spend),
        "ziln": ("ziln", spend),
        "buckets": (heads.Buckets(n_buckets=8, n_basis=2), spend),
        "ordinal": (heads.Ordinal(order=order), np.array(order)[np.digitize(score, [0.3, 1.1])]),
        "negative_binomial": ("negative_binomial", rng.poisson(np.exp(score))),
        "von_mises": (heads.VonMises(period=24), 4 * score % 24),
        "exposure": ("zi_gamma", spend),
        "watch_time": (heads.WatchTime(duration="length"), np.minimum(spend, length + age**2 / 9)),
        "xgboost": ("ziln", spend),
        "mlp": (heads.Ordinal(n_buckets=8), spend),
    }


def main(only):
    folder = Path(__file__).parent / f"v{model_file.VERSION}"
    folder.mkdir(exist_ok=True)
    X, cases = examples()
    gaps = pl.DataFrame({"city": ["Apia"], "length": [9.0]})
    new = pl.concat([X.head(NEW_ROWS), gaps], how="diagonal")
    new.write_csv(folder / "rows.csv")
    for name, (head, y) in cases.items():
        if only and name not in only:
            continue
        engine = name if name in PARAMS else "lightgbm"
        model = Regressor(head, engine, PARAMS[engine], n_jobs=1)
        model.fit(X, y, exposure="length" if name == "exposure" else None)
        if head == "auto" and len(model.heads_) < 2:
            raise SystemExit("auto chose one head; change its labels so that a blend is stored.")
        model.save(folder / f"{name}.lossfit")
        expected = {"prediction": model.predict(new).tolist()}
        if model.heads_[0].has_distribution:
            quantiles = model.predict_distribution(new).quantile(LEVELS)
            expected |= {"levels": LEVELS, "quantiles": quantiles.tolist()}
        (folder / f"{name}.json").write_text(json.dumps(expected) + "\n")
        print(f"{name}.lossfit: {model.heads_}")


if __name__ == "__main__":
    main(sys.argv[1:])
