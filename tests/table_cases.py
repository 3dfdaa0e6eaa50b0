"""Small tables with a known signal, for the tests that train."""

import numpy as np
from head_cases import labels_for

from lossfit import heads

PLAIN_NAMES = [name for name in heads.names() if not heads.get(name).needs_context]
NAMES = [*PLAIN_NAMES, "auto"]


def unfitted(name):
    """The head of this name. For "auto", one that takes the same labels."""
    return heads.get("ordinal" if name == "auto" else name)


def names_where(condition):
    return [name for name in NAMES if condition(unfitted(name))]


def learnable(head, rows, seed=0):
    """Three features, and labels for the head that rise with the first of them."""
    rng = np.random.default_rng(seed)
    y = labels_for(head, rows, seed)
    X = rng.normal(size=(rows, 3))
    X[:, 0] = np.argsort(np.argsort(y + 1e-9 * X[:, 1])) / rows + 0.2 * X[:, 0]
    return X, y


def summary(model, X):
    """Columns of predictions and, where there is a distribution, the ends of an interval."""
    if not model.heads_[0].has_distribution:
        return model.predict(X)[:, None]
    return np.column_stack([model.predict(X), model.predict_distribution(X).quantile([0.1, 0.9])])
