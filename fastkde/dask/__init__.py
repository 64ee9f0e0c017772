"""Fitting and scoring on Dask, for data that is larger than memory or than one machine."""

from fastkde.dask.fitting import fit
from fastkde.dask.scoring import predict, predict_proba, score_samples
from fastkde.dask.windows import window_count

__all__ = ["fit", "predict", "predict_proba", "score_samples", "window_count"]
