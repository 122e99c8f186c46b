"""Low-latency inference on order-book ticks. Running a model needs NumPy; exporting one needs PyTorch."""

from ._native import __version__

__all__ = [
    "__version__",
]
