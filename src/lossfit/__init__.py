"""Regression losses and predictive distributions for targets that squared error gets wrong."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lossfit import distributions, heads, metrics
    from lossfit.comparison import compare
    from lossfit.regressor import Regressor, load

__all__ = ["Regressor", "compare", "distributions", "heads", "load", "metrics"]
__version__ = "0.2.0"

# Nothing loads until it is used: start-up is quick, and a network never pulls in LightGBM.
_HOMES = {"Regressor": "regressor", "compare": "comparison", "load": "regressor"}
_MODULES = ("backend", "distributions", "heads", "lightgbm", "metrics")
# Left out of dir(), so that tools which fetch every attribute do not need these libraries.
_OPTIONAL_MODULES = ("keras", "torch", "xgboost")


def __getattr__(name: str) -> Any:
    if name in _MODULES or name in _OPTIONAL_MODULES:
        return import_module(f"lossfit.{name}")
    if name in _HOMES:
        return getattr(import_module(f"lossfit.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'lossfit' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*_HOMES, *_MODULES, "__version__"})
