"""The nodes of one call, numbered and with their constants, as the Rust importer takes them."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from .. import _native
from .ops import Node


class Trace:
    """The nodes that `outputs` need, in order, each distinct one once."""

    def __init__(self, source: Node, outputs: Sequence[Node], precisions: Sequence[torch.dtype]) -> None:
        self.nodes: list[dict[str, Any]] = []
        self.origins: list[str] = []
        self.refusals: dict[int, str] = {}
        self.constants: list[tuple[str, list[int], str, Any]] = []
        self._known: dict[Any, int] = {}
        self._precisions = precisions
        numbers: dict[Node, int] = {}
        pending = [*reversed(outputs), source]
        while pending:
            missing = [x for x in pending[-1].inputs if x not in numbers]
            if missing:
                pending.extend(reversed(missing))
            elif (x := pending.pop()) not in numbers:
                numbers[x] = self._add(x, [numbers[operand] for operand in x.inputs])
                pending[:0] = x.kept  # Last, since the next value is made from nodes that are still pending.
        for x, number in numbers.items():
            if x.kept:
                self.nodes[number]["next"] = numbers[x.kept[0]]
        self.outputs = [numbers[x] for x in outputs]
        self.weighings = [x for x in numbers if x.op["op"] in ("softmax", "attention")]
        self.guard = next((x.guard for x in outputs if x.guard), None)

    def _add(self, x: Node, inputs: list[int]) -> int:
        if x.op["op"] == "unsupported":
            raise _native.ExportError(f"{x.origin} {x.op['problem']}")
        entry = {**x.op, "inputs": inputs}
        key: Any = json.dumps(entry)
        if x.data is not None:
            numbers = x.data
            exact = (
                dtype for dtype in self._precisions if torch.equal(numbers.to(dtype).to(numbers), numbers)
            )
            data = numbers.to(next(exact, torch.float64))
            # Its own memory, since an axis of one number may have any stride and still count as contiguous.
            flat = torch.empty(data.numel(), dtype=data.dtype).copy_(data.reshape(-1))
            key = (list(x.shape), str(data.dtype), flat.view(torch.uint8).numpy().tobytes())
            stored = (f"constant.{len(self.nodes)}", key[0], key[1], np.frombuffer(key[2], np.uint8))
            entry["name"], key = stored[0], (x.shape, *key[1:])
            if key not in self._known:
                self.constants.append(stored)
        if key not in self._known:
            self._known[key] = len(self.nodes)
            if x.refusal:
                self.refusals[len(self.nodes)] = x.refusal
            self.nodes.append(entry)
            self.origins.append(x.origin)
        return self._known[key]

    def import_stream(self) -> _native.ImportedStream:
        return _native.ImportedStream(json.dumps(self.nodes), self.constants, self.outputs)

    def import_cell(self) -> _native.ImportedStream:
        return _native.ImportedStream.of_cell(json.dumps(self.nodes), self.constants, self.outputs)
