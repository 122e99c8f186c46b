from os import PathLike
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

__version__: str

def feature_names(recipe: str) -> list[str]: ...
def read_features(
    paths: list[str], recipe: str, format: str | None, symbols: list[str], ticks: int | None, seed: int
) -> dict[str, Any]: ...

class Prediction:
    symbol: str
    sequence: int
    time_ns: int
    published_ns: int
    status: str
    model_version: int
    outputs: NDArray[np.float32] | None

class Subscriber:
    missed: int
    writer: Literal["running", "closed", "died", "restarted"]
    symbols: list[str]
    output_names: list[str]
    def __init__(self, path: str | PathLike[str], *, from_start: bool = False) -> None: ...
    def receive(self, timeout: float | None = None) -> Prediction | None: ...
    def newest(self, symbol: str) -> Prediction | None: ...
    def __iter__(self) -> Self: ...
    def __next__(self) -> Prediction: ...
