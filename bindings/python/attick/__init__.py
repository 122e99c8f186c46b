"""Low-latency inference on order-book ticks. Running a model needs NumPy; exporting one needs PyTorch."""

from ._features import FeatureRows, Features, features
from ._native import Prediction, Subscriber, __version__

__all__ = [
    "FeatureRows",
    "Features",
    "Prediction",
    "Subscriber",
    "__version__",
    "features",
]
