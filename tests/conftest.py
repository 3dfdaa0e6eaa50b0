"""The engines that every trained-model sweep runs on."""

from typing import NamedTuple

import pytest


class Engine(NamedTuple):
    name: str
    rounds: str  # the entry of engine_params that limits the rounds
    brief: dict  # engine_params for a test that needs some learning, but not the best fit
    full: dict | None = None  # and for one that trains until it stops

    def regressor(self, head, brief=False, **settings):
        from lossfit import Regressor

        params = self.brief if brief else self.full
        return Regressor(head, self.name, params, **{"n_jobs": 1, **settings})


NETWORK = {"members": 2, "width": 16, "depth": 1}
ENGINES = [
    Engine("lightgbm", "num_iterations", {"num_iterations": 6, "learning_rate": 0.4}),
    Engine("xgboost", "num_boost_round", {"num_boost_round": 6, "learning_rate": 0.4}),
    Engine(
        "mlp",
        "max_rounds",
        {**NETWORK, "max_rounds": 2, "learning_rate": 0.08},
        {**NETWORK, "max_rounds": 25, "learning_rate": 0.015},
    ),
]


@pytest.fixture(scope="session", params=ENGINES, ids=lambda engine: engine.name)
def engine(request):
    return request.param


@pytest.fixture(scope="session", params=ENGINES[:2], ids=lambda engine: engine.name)
def tree_engine(request):
    return request.param


# To keep the suite quick, some sweeps take heads of each kind unless --every-head is given: on
# XGBoost, which shares all but the growing of a tree with LightGBM, and the MLP's pitfalls. Every
# head must still learn on both.
HEADS_OF_EACH_KIND = ("auto", "mae", "mse", "ordinal", "poisson", "ziln")


def pytest_addoption(parser):
    parser.addoption("--every-head", action="store_true", help="sweep every head on every engine")


def pytest_collection_modifyitems(config, items):
    def is_spared(item):
        params = getattr(getattr(item, "callspec", None), "params", {})
        head = params.get("name", params.get("head", "auto"))
        engine = getattr(params.get("engine"), "name", None)
        is_short = engine == "xgboost" or (engine, item.path.stem) == ("mlp", "test_pitfalls")
        return is_short and getattr(head, "name", head) not in HEADS_OF_EACH_KIND

    if not config.getoption("--every-head"):
        config.hook.pytest_deselected(items=list(filter(is_spared, items)))
        items[:] = [item for item in items if not is_spared(item)]
