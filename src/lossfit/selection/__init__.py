"""From a sample to a fitted model: splits, the choice of heads, calibration and blending."""
