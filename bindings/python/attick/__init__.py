"""Low-latency inference on order-book ticks. Running a model needs NumPy; exporting one needs PyTorch."""

from ._export import ExportReport, export
from ._features import FeatureRows, Features, features
from ._native import ExportError, Model, Prediction, Stream, Subscriber, __version__, load

__all__ = [
    "ExportError",
    "ExportReport",
    "FeatureRows",
    "Features",
    "Model",
    "Prediction",
    "Stream",
    "Subscriber",
    "__version__",
    "export",
    "features",
    "load",
]
