"""Engines: features in, raw outputs out. They hold no formulas and never ask which head it is."""

from importlib import import_module

from lossfit.engines.base import Engine

# Each is in the module of its name, imported on first use.
_CLASSES = {"lightgbm": "LightGBM", "xgboost": "XGBoost", "mlp": "MLP"}


def get(name: str) -> type[Engine]:
    if name not in _CLASSES:
        raise ValueError(f"There is no engine named {name!r}. The engines: {', '.join(_CLASSES)}.")
    return getattr(import_module(f"lossfit.engines.{name}"), _CLASSES[name])
