"""From a PyTorch module to a model file. PyTorch is imported only when `export` is called."""

import json
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from . import _native
from ._features import Features, listed
from ._report import ExportReport, ExportWarning
from ._results import FeatureRows
from ._rows import as_rows, column_names, label_text, meaningful_labels

if TYPE_CHECKING:
    import torch


def export(
    module: "torch.nn.Module | torch.export.ExportedProgram",
    example: Any,
    path: str | os.PathLike[str],
    *,
    mode: Literal["stream", "window"],
    features: Features | str | None = None,
    check: Any = None,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    metadata: Mapping[str, Any] | None = None,
    time_axis: int | None = None,
    warm_up: int | None = None,
    state: Any = None,
    select: Callable[[Any], Any] | None = None,
    overwrite: bool = False,
) -> ExportReport:
    """Writes `module` to `path` if the file gives its numbers; else raises `ExportError` and writes nothing.

    In "stream" mode the answer at tick t is row t of the module, in eval mode, run on the whole history.
    `example` is an input of any length along `time_axis`, which is 1 unless given, or a DataFrame of rows.

    With `state`, the module is a cell: `forward(x, state)` takes one tick as `[1, inputs]` and returns
    `(y, state)`. `state` is the first one, as any nest of tensors, and `example` is `[1, ticks, inputs]`.

    In "window" mode the answer at tick t is all that the module returns for the last T ticks, where T is
    the example's length. `example` may be a tuple, whose later items are the module's static inputs.

    `features` is the recipe that makes the rows from a book; without one the model takes plain vectors.
    `check` is more to check on: rows, a DataFrame or, with a recipe, a feed. `input_names` are a DataFrame's
    columns unless given. `metadata` is anything that JSON holds, kept in the file.
    `warm_up` is the ticks to take before answers count, and must be given for a cell or a stream with a
    recurrent layer. `select` picks the answer out of what the module returns, as `lambda y: y[0]` does.
    A file at `path` that is not an attick model is replaced only with `overwrite`.
    """
    if mode not in ("stream", "window"):
        raise ValueError(f'expected mode "stream" or "window", found {mode!r}')
    if warm_up is not None and warm_up < 1:
        raise ValueError(f"expected a warm_up of at least 1 tick, found {warm_up}")
    if state is not None and (mode != "stream" or time_axis not in (None, 1)):
        raise ValueError(
            f'with state=, expected mode="stream" and the ticks on axis 1, found {mode=} and {time_axis=}'
        )
    if not isinstance(overwrite, bool | np.bool_):
        raise TypeError(f"expected overwrite=True or False, found {overwrite!r}")
    output_names = distinct("output", output_names)
    metadata_json = as_json(metadata or {})
    recipe = features.to_json() if isinstance(features, Features) else features
    first, *statics = example if isinstance(example, tuple) else (example,)
    # The result of `attick.features` has more columns than the features, and is taken apart later.
    check_table = None if isinstance(check, FeatureRows) else check
    names = distinct("input", input_names) or text_labels(first) or text_labels(check_table)
    if is_feed(check):
        require_usable_feed(listed(check), recipe, path)
    _native.require_writable(path, overwrite)
    try:
        from ._torch.cell import CellSubject
        from ._torch.exporter import approve
        from ._torch.subject import Subject
    except ModuleNotFoundError as missing:
        if missing.name != "torch":
            raise
        raise ModuleNotFoundError("attick.export needs PyTorch: pip install 'attick[export]'") from missing

    def describe(draft: _native.Draft) -> _native.Draft:
        if draft.is_recurrent and warm_up is None:
            raise _native.ExportError(
                "a recurrence never forgets, so no number of ticks is sure to warm it up. "
                "Pass warm_up=, such as the length of the training sequences"
            )
        return draft.described(recipe, names or [], output_names, metadata_json, warm_up)

    if column_names(first):
        if time_axis not in (None, 1):
            raise ValueError(
                f"a DataFrame is passed as [1, ticks, inputs], so expected no time_axis, found {time_axis}"
            )
        first = as_rows(first, names)[None].copy()
    if column_names(check_table):
        check = as_rows(check, names)
    if state is None:
        subject = Subject(module, (first, *statics), time_axis, select)
    else:
        subject = CellSubject(module, (first, *statics), state, select)
    feed = listed(check) if is_feed(check) else None
    approved = approve(subject, mode == "window", feed, None if feed else check, recipe, describe, warm_up)
    half_error = approved.draft.half_error()
    approved.draft.write(path, overwrite)
    for warning in approved.warnings:
        warnings.warn(warning, ExportWarning, stacklevel=2)
    model = _native.load(path)
    return ExportReport(
        path=os.fspath(path),
        version=model.version,
        inputs=model.inputs,
        outputs=model.outputs,
        warm_up=model.warm_up,
        checked_ticks=sum(each.ticks for each in approved.checks),
        error=max((each.error for each in approved.checks), default=0.0),
        half_error=half_error,
        checks=tuple(approved.checks),
        roundings=tuple(approved.roundings),
        warnings=tuple(approved.warnings),
        notes=tuple(approved.notes),
    )


def distinct(kind: str, names: Sequence[str] | None) -> list[str] | None:
    if names is None:
        return None
    if isinstance(names, set | frozenset):
        raise ValueError(f"expected a list of {kind} names, found a set, which has no order")
    if (
        isinstance(names, str)
        or len(set(names)) < len(names)
        or not all(isinstance(name, str) for name in names)
    ):
        raise ValueError(f"expected a list of distinct {kind} names, found {names!r}")
    return list(names)


def as_json(metadata: Mapping[str, Any]) -> str:
    def plain(x: Any) -> Any:
        if isinstance(x, np.generic | np.ndarray):
            return x.tolist()
        raise TypeError(f"found {type(x).__name__}")

    try:
        return json.dumps({**metadata}, allow_nan=False, default=plain)
    except (TypeError, ValueError) as problem:
        raise ValueError(f"expected metadata that JSON can hold, by name: {problem}") from None


def is_feed(check: Any) -> bool:
    parts = check if isinstance(check, list | tuple) else [check]
    return len(parts) > 0 and all(isinstance(part, str | os.PathLike) for part in parts)


def require_usable_feed(paths: list[Any], recipe: str | None, target: str | os.PathLike[str]) -> None:
    if recipe is None:
        raise ValueError("check= names a feed, so expected features= to make its rows, found none")
    if os.path.exists(target) and any(
        os.path.exists(path) and os.path.samefile(path, target) for path in paths
    ):
        raise ValueError(f"{os.fspath(target)} is the feed to check on; choose another name for the model")


def text_labels(table: Any) -> list[str] | None:
    """The names of a table's columns, unless they are only numbered from 0."""
    labels = meaningful_labels(table)
    return [label_text(label) for label in labels] if labels else None
