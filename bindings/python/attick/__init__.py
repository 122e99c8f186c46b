"""Low-latency inference on order-book ticks. Running a model needs NumPy; exporting one needs PyTorch."""

from importlib import import_module
from types import ModuleType

from ._evaluate import ClassEvaluation, Evaluation, evaluate
from ._export import export
from ._features import Features, time_columns
from ._labels import labels, markouts
from ._native import (
    Decoder,
    Engine,
    ExportError,
    Model,
    Prediction,
    Stream,
    Subscriber,
    __version__,
    entropy,
    load,
    nvrtc_version,
)
from ._reading import book, features, replay
from ._report import ExportReport, ExportWarning
from ._results import FeatureRows, Predictions, TickTable
from ._score import Scored, ScoreError, score
from ._table import Table

__all__ = [
    "ClassEvaluation",
    "Decoder",
    "Engine",
    "Evaluation",
    "ExportError",
    "ExportReport",
    "ExportWarning",
    "FeatureRows",
    "Features",
    "Model",
    "Prediction",
    "Predictions",
    "ScoreError",
    "Scored",
    "Stream",
    "Subscriber",
    "Table",
    "TickTable",
    "__version__",
    "book",
    "entropy",
    "evaluate",
    "export",
    "features",
    "labels",
    "load",
    "markouts",
    "nvrtc_version",
    "replay",
    "score",
    "time_columns",
]


def __getattr__(name: str) -> ModuleType:
    """`attick.nn` imports PyTorch, so it waits until it is asked for."""
    if name == "nn":
        return import_module(".nn", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
