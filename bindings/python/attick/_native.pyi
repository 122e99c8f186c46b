from os import PathLike
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._progress import Progress

__version__: str

def nvrtc_version() -> tuple[int, int]: ...
def main(arguments: list[str]) -> int: ...
def plan_scoring(
    model: Model, arguments: object, folder: str | PathLike[str], extension: str
) -> tuple[list[tuple[list[Path], Path, int]], list[str], list[str]]: ...

class ScoreWatch:
    def __new__(cls) -> Self: ...
    @property
    def bytes_read(self) -> int: ...
    def stop(self) -> None: ...

def score_file(
    model: Model, arguments: object, inputs: list[Path], out: Path, watch: ScoreWatch | None
) -> tuple[bool, str]: ...
def check_scored(arguments: object, counts: list[str]) -> None: ...
def feature_names(recipe: str) -> list[str]: ...
def duration_ns(text: str) -> int: ...

_Parts = tuple[list[tuple[str, Any]], dict[str, int], list[str]]

def read_books(feed: object, levels: int | None, progress: Progress) -> _Parts: ...
def read_features(feed: object, recipe: str, progress: Progress) -> tuple[_Parts, NDArray[np.float32]]: ...
def read_predictions(feed: object, model: Model, engine: object, progress: Progress) -> _Parts: ...
def arrow_stream(columns: list[tuple[str, Any]]) -> object: ...

class Prediction:
    symbol: str
    sequence: int
    time_ns: int
    received_ns: int
    published_ns: int
    status: str
    model_version: int
    run: int
    tag: int
    bid_price: float
    bid_size: float
    ask_price: float
    ask_size: float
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

def load(path: str | PathLike[str]) -> Model: ...
def as_model(model: Model | str | PathLike[str] | None) -> Model: ...
def entropy(weights: ArrayLike) -> NDArray[np.float64]: ...

class Model:
    inputs: int
    input_names: list[str] | None
    metadata: dict[str, Any]
    statics: int
    window: int | None
    outputs: int
    output_names: list[str]
    recipe: str | None
    levels_needed: int | None
    version: int
    warm_up: int
    memory: int | None
    def stream(
        self,
        device: Literal["cpu", "cuda", "reference"] = "cpu",
        *,
        static: ArrayLike | None = None,
        threads: int = 1,
        half: bool = False,
        int8: bool = False,
    ) -> Stream: ...
    def attention(
        self, rows: ArrayLike, /, *, static: ArrayLike | None = None
    ) -> list[NDArray[np.float64]]: ...

class Stream:
    position: int
    def step(self, row: ArrayLike, /) -> NDArray[np.float32] | None: ...
    def skip(self, row: ArrayLike, /) -> None: ...
    def work_ahead(self) -> None: ...
    def run(self, rows: ArrayLike, /, *, progress: Progress = False) -> NDArray[np.float32]: ...
    def reset(self) -> None: ...
    def attention(self) -> list[NDArray[np.float64]]: ...

MILDEST_MASK: float

class Decoder:
    missing: tuple[int, int] | None
    request: bytes | None
    next_sequence: int | None
    account: list[str]
    def recover_from(self, sequence: int) -> None: ...
    def set_patience_ns(self, patience_ns: int) -> None: ...

class Engine:
    output_names: list[str]
    def __init__(
        self,
        model: Model | str | PathLike[str] | None = None,
        *,
        device: Literal["cpu", "cuda", "reference"] = "cpu",
        threads: int = 1,
        half: bool = False,
        int8: bool = False,
        max_symbols: int | None = None,
        capacity: int | None = None,
        publish: str | PathLike[str] | None = None,
    ) -> None: ...
    def add_symbol(self, name: str, *, static: ArrayLike | None = None) -> int: ...
    def on_event(
        self,
        symbol: int | str,
        time_ns: int,
        kind: str,
        *,
        side: Literal["bid", "ask"] | None = None,
        price: float | None = None,
        size: float | None = None,
        order_id: int | None = None,
        new_order_id: int | None = None,
        orders: int | None = None,
        last: bool = True,
    ) -> None: ...
    def on_row(self, symbol: int | str, time_ns: int, row: ArrayLike) -> None: ...
    def set_extra(self, symbol: int | str, time_ns: int, name: str, value: float) -> None: ...
    def decoder(self, format: Literal["itch", "mold", "dbn", "binance"]) -> Decoder: ...
    def on_bytes(self, decoder: Decoder, data: bytes | bytearray, received_ns: int = 0) -> None: ...
    def end_bytes(self, decoder: Decoder) -> None: ...
    def disconnect(self, decoder: Decoder) -> None: ...
    def give_up(self, decoder: Decoder) -> None: ...
    def poll(self) -> Prediction | None: ...
    def newest(self, symbol: int | str) -> Prediction | None: ...

class ExportError(ValueError): ...
class Refusal(ValueError): ...

class ImportedStream:
    reach: int
    farthest: int
    time_axes: list[int]
    def __init__(
        self, nodes: str, constants: list[tuple[str, list[int], str, NDArray[np.uint8]]], outputs: list[int]
    ) -> None: ...
    @staticmethod
    def of_cell(
        nodes: str, constants: list[tuple[str, list[int], str, NDArray[np.uint8]]], outputs: list[int]
    ) -> ImportedStream: ...
    def confirm(self, other: ImportedStream) -> None: ...
    def draft(self) -> Draft: ...

class Draft:
    reach: int
    is_recurrent: bool
    has_rope: bool
    category_columns: list[int]
    @staticmethod
    def window(
        nodes: str,
        constants: list[tuple[str, list[int], str, NDArray[np.uint8]]],
        outputs: list[int],
        statics: int,
        mask_size: float,
    ) -> Draft: ...
    def random_rows(self, ticks: int) -> NDArray[np.float32]: ...
    def answers(self, rows: NDArray[np.float32], device: str) -> NDArray[np.float32]: ...
    def described(
        self,
        recipe: str | None,
        input_names: list[str],
        output_names: list[str] | None,
        metadata: str,
        warm_up: int | None,
    ) -> Draft: ...
    def with_check(
        self, rows: NDArray[np.float32], answer: NDArray[np.float64], statistics: list[tuple[float, float]]
    ) -> Draft: ...
    def half_error(self) -> float | None: ...
    def rounding_cost(
        self, histories: list[NDArray[np.float32]], precision: str
    ) -> tuple[float, float | None] | None: ...
    def write(self, path: str | PathLike[str], overwrite: bool) -> None: ...

def require_writable(path: str | PathLike[str], overwrite: bool) -> None: ...
def difference(got: list[float], want: list[float]) -> str | None: ...
