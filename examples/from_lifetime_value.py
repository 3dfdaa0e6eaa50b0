"""Moving a Keras model from Google's `lifetime_value` package.

    zero_inflated_lognormal_loss          ->  lossfit.keras.Loss(heads.ZILN())
    zero_inflated_lognormal_pred(logits)  ->  heads.ZILN().predict(logits)

The unfitted head takes the same three outputs in the same order, so trained weights carry over.
The two differ only where σ is under 0.00034, since each keeps it from 0 in its own way.

Run `python examples/from_lifetime_value.py`, with any KERAS_BACKEND.
"""

import keras
import numpy as np
from scipy import special, stats

import lossfit
from lossfit import heads


def published(logits, y):
    """The loss and the mean of Wang, Liu and Miao (2019), from SciPy's distributions."""
    chance, median = special.expit(logits[:, 0]), np.exp(logits[:, 1])
    amount = stats.lognorm(np.logaddexp(0, logits[:, 2]), scale=median)
    loss = np.where(y > 0, -np.log(chance) - amount.logpdf(y), -np.log1p(-chance))
    return loss, chance * amount.mean()


def main():
    keras.utils.set_random_seed(0)
    rng = np.random.default_rng(0)
    x = rng.normal(size=(4000, 4))
    y = (rng.random(4000) < special.expit(x[:, 0] - 1)) * rng.lognormal(4 + 0.5 * x[:, 1], 1)

    # An existing model keeps its last layer, Dense(3), and its weights.
    existing = keras.Sequential([keras.Input((4,)), keras.layers.Dense(3)])
    logits = existing.predict(x, batch_size=4000, verbose=0).astype(float)
    loss, mean = published(logits, y)
    existing.compile(loss=lossfit.keras.Loss(heads.ZILN()))
    found = {
        "loss difference": abs(existing.evaluate(x, y, batch_size=4000, verbose=0) - loss.mean()),
        "prediction difference": np.abs(heads.ZILN().predict(logits) / mean - 1).max(),
    }

    # A new model does better with a fitted head: it starts at the best constant in any currency,
    # and its μ and σ are bounded, so no customer gets an absurd value.
    head = heads.ZILN().fitted(y)
    model = keras.Sequential([keras.Input((4,)), lossfit.keras.HeadLayer(head)])
    model.compile(keras.optimizers.Adam(0.05), lossfit.keras.Loss(head))
    model.fit(x, y, batch_size=500, epochs=6, verbose=0)
    predicted = head.predict(model.predict(x, batch_size=4000, verbose=0))
    found["predicted / actual total"] = predicted.sum() / y.sum()
    for name, value in found.items():
        print(f"{name}: {value:.3g}")
    return found


if __name__ == "__main__":
    main()
