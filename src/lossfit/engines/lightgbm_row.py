"""LightGBM's C interface for single rows, which its Python package does not offer.

`Booster.predict` spends nearly all its time on one row in setting itself up.
"""

import ctypes
import weakref
from typing import Any

import lightgbm
import numpy as np
from lightgbm.basic import _C_API_DTYPE_FLOAT64, _C_API_PREDICT_RAW_SCORE, _LIB, _safe_call

ALL_ROUNDS = (0, -1)


class RowScorer:
    """Safe to share between threads: LightGBM takes a lock."""

    def __init__(self, booster: lightgbm.Booster) -> None:
        self.booster, self.handle = booster, ctypes.c_void_p()  # the handle points into the booster
        self.Scores = ctypes.c_double * booster.num_model_per_iteration()
        self.length = ctypes.byref(ctypes.c_int64())
        settings = (
            _C_API_PREDICT_RAW_SCORE,
            *ALL_ROUNDS,
            _C_API_DTYPE_FLOAT64,
            booster.num_feature(),
        )
        _safe_call(
            _LIB.LGBM_BoosterPredictForMatSingleRowFastInit(
                booster._handle, *settings, b"num_threads=1", ctypes.byref(self.handle)
            )
        )
        weakref.finalize(self, _LIB.LGBM_FastConfigFree, self.handle)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.booster,)

    def __call__(self, row: np.ndarray) -> np.ndarray:
        """`row` must have a value for each of the booster's features."""
        values, scores = row.astype(np.float64).tobytes(), self.Scores()
        _safe_call(
            _LIB.LGBM_BoosterPredictForMatSingleRowFast(self.handle, values, self.length, scores)
        )
        return np.frombuffer(memoryview(scores))
