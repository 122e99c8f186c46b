"""From a PyTorch module to a model file. PyTorch is imported only when `export` is called."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from . import _native
from ._features import Features

if TYPE_CHECKING:
    import torch


@dataclass(frozen=True)
class ExportReport:
    """What `export` wrote. Errors are the worst difference from PyTorch's float64, over the output's RMS."""

    path: str
    version: int
    inputs: int
    outputs: int
    warm_up: int
    checked_ticks: int
    error: float
    half_error: float | None
    """With `half=True`; None if the weights do not fit float16."""


def export(
    module: "torch.nn.Module",
    example: "torch.Tensor | tuple[torch.Tensor, ...]",
    path: str | os.PathLike[str],
    *,
    mode: Literal["stream", "window"],
    features: Features | str | None = None,
    output_names: Sequence[str] | None = None,
    time_axis: int = 1,
    warm_up: int | None = None,
    select: Callable[[Any], Any] | None = None,
) -> ExportReport:
    """Writes `module` to `path` if the engine matches PyTorch; else raises `ExportError` and writes nothing.

    In "stream" mode the answer at tick t is row t of the module, in eval mode, run on the whole history.
    `example` is an input with batch size 1, of any length along `time_axis`.

    In "window" mode the answer at tick t is all that the module returns for the last T ticks, where T is
    the example's length. `example` may be a tuple, whose later items are the module's static inputs.

    `features` is the recipe that makes the rows from a book; without one the model takes plain vectors.
    `warm_up` is the ticks to take before answers count, and must be given for a stream with a recurrent
    layer. `select` picks the answer out of what the module returns, as `lambda result: result[0]` does.
    """
    if mode not in ("stream", "window"):
        raise ValueError(f'expected mode "stream" or "window", found {mode!r}')
    if warm_up is not None and warm_up < 1:
        raise ValueError(f"expected a warm_up of at least 1 tick, found {warm_up}")
    if output_names is not None and (
        isinstance(output_names, str) or len(set(output_names)) < len(output_names)
    ):
        raise ValueError(f"expected a list of distinct output names, found {output_names!r}")
    try:
        from ._torch.search import check_input, find_stream
        from ._torch.subject import Subject
        from ._torch.window import check_window, find_window
    except ModuleNotFoundError as missing:
        if missing.name != "torch":
            raise
        raise ModuleNotFoundError("attick.export needs PyTorch: pip install 'attick[export]'") from missing

    subject = Subject(module, example, time_axis, select)
    if mode == "window":
        draft = find_window(subject)
        rows, answer = check_window(subject, draft)
    else:
        found = find_stream(subject)
        draft, (rows, answer) = found.lifted.draft(), check_input(subject, found)
    if output_names is None:
        output_names = [f"output_{column}" for column in range(answer.shape[1])]
    recipe = features.to_json() if isinstance(features, Features) else features
    check = (rows.flatten().tolist(), answer.flatten().tolist())
    errors = draft.write(path, recipe, list(output_names), warm_up, check)
    model = _native.load(path)
    return ExportReport(
        os.fspath(path), model.version, model.inputs, model.outputs, model.warm_up, len(rows), *errors
    )
