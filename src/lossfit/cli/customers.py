"""A made-up table of new customers, and what each spends in the next year."""

import numpy as np
import polars as pl
from scipy import special

CHANNELS = {"search": 0.1, "social": -0.5, "email": 0.3, "referral": 0.7, "display": -0.8}
COUNTRIES = {"US": 0.2, "UK": 0.1, "DE": 0.1, "BR": -0.5, "IN": -0.8, "JP": 0.4}


def customers(rows: int, seed: int = 0) -> pl.DataFrame:
    """Most spend nothing and a few spend a fortune. The amounts are no head's own family."""
    rng = np.random.default_rng(seed)
    channel = rng.choice(len(CHANNELS), rows, p=[0.3, 0.3, 0.15, 0.1, 0.15])
    country = rng.choice(len(COUNTRIES), rows, p=[0.4, 0.15, 0.15, 0.1, 0.15, 0.05])
    interest = rng.normal(np.array(list(CHANNELS.values()))[channel], 1)
    means = rng.normal(np.array(list(COUNTRIES.values()))[country], 0.6)
    sessions = rng.poisson(np.exp(1 + 0.7 * interest))
    bought = rng.random(rows) < special.expit(interest - 1)
    first_order = bought * rng.lognormal(3.3 + 0.8 * means, 0.4)
    business = rng.random(rows) < 0.04
    returns = rng.random(rows) < special.expit(1.3 * interest + bought - 1.8)
    orders = returns * (1 + rng.poisson(np.exp(0.4 * interest + business)))
    spend = orders * rng.lognormal(3.3 + 0.8 * means + 0.7 * business, 0.6)
    age = np.where(rng.random(rows) < 0.2, np.nan, np.clip(rng.normal(38 + 8 * means, 10), 18, 90))
    table = {
        "signup_date": np.datetime64("2025-01-01") + rng.integers(0, 365, rows).astype("m8[D]"),
        "channel": np.array(list(CHANNELS))[channel],
        "country": np.array(list(COUNTRIES))[country],
        "business": business,
        "age": age.round(),
        "week_1_sessions": sessions,
        "week_1_spend": first_order.round(2),
        "spend": spend.round(2),
    }
    return pl.DataFrame(table, nan_to_null=True)
