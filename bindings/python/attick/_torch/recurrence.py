"""Translations of LSTM and GRU layers."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from . import values as v
from .rules import RULES, add, mul
from .values import Operand, Unsupported, Value, binary, unary


def reversed_rows(x: Value) -> Value:
    return v.gather(x, 0, torch.arange(x.shape[0]).flip(0))


def unrolled(gates: Value, weight: Tensor, bias: Tensor, state: Sequence[Operand]) -> list[Value]:
    """A step at a time, for what the graph's operation leaves out: a first state, and an LSTM's last cell."""
    width, matrix, rows = weight.shape[1], v.transpose(weight), []
    hidden, *cell = (v.reshape(part, (1, width)) for part in state)
    for step in range(gates.shape[0]):
        sides = v.sliced(gates, 0, step, step + 1), add(v.matmul(hidden, matrix), bias)
        given, recurrent, both = (
            [v.sliced(side, 1, at, at + width) for at in range(0, len(weight), width)]
            for side in (*sides, add(*sides))
        )
        first, second = unary("sigmoid", both[0]), unary("sigmoid", both[1])
        if cell:
            cell = [add(mul(second, cell[0]), mul(first, unary("tanh", both[2])))]
            hidden = mul(unary("sigmoid", both[3]), unary("tanh", cell[0]))
        else:
            candidate = unary("tanh", add(given[2], mul(first, recurrent[2])))
            hidden = add(candidate, mul(second, binary("sub", hidden, candidate)))
        rows.append(hidden)
    return [v.concat(rows, 0), hidden, *cell]


def one_way(x: Value, parameters: Sequence[Tensor], state: Sequence[Operand], is_zero: bool) -> list[Value]:
    """One layer in one direction on `[steps, inputs]`: its outputs, then each part of its last state."""
    inward, onward, *biases = parameters
    bias = biases[1] if biases else torch.zeros(len(onward))
    gates = add(v.matmul(x, v.transpose(inward)), biases[0] if biases else None)
    # Nodes that no output needs never enter the trace.
    results = unrolled(gates, onward, bias, state) if v.is_window.get() else []
    if is_zero:
        shape, cell = (x.shape[0], onward.shape[1]), "lstm" if len(state) == 2 else "gru"
        y = v.node("rnn", [gates, v.transpose(onward), bias], shape, cell=cell)
        results[:2] = y, v.sliced(y, 0, -1)
    return results


def recurrent(out: Sequence[Tensor], x: Value, state: Any, parameters: Any, *rest: Any) -> list[Value]:
    if len(rest) != 6 or not isinstance(rest[0], bool):
        raise Unsupported("takes a packed sequence. Pass a plain tensor")
    has_biases, layers, _, _, bidirectional, batch_first = rest
    state = state if isinstance(state, list | tuple) else [state]
    is_zero = not any(isinstance(part, Value) or part.any() for part in state)
    if bidirectional:
        v.require_window("is bidirectional, so it sees the future. Run it forwards only")
    if not is_zero:
        v.require_window("starts from a state other than zeros. Leave the initial state out")
    if any(isinstance(parameter, Value) for parameter in parameters):
        raise Unsupported("has weights that depend on the input. Write its steps out")
    each, ways = 4 if has_biases else 2, 1 + bidirectional
    if len(parameters) != layers * ways * each:
        raise Unsupported("has a proj_size, which is not supported. Use a Linear after it")
    x = v.transpose(x, 0, 1) if batch_first else v.value(x)
    (steps, batch, _), sequences = x.shape, []
    last_states: list[list[list[Value]]] = [[] for _ in range(layers * ways)]
    for member in range(batch):
        y = v.reshape(v.sliced(x, 1, member, member + 1), (steps, x.shape[2]))
        for layer in range(layers):
            both_ways = []
            for at in range(layer * ways, (layer + 1) * ways):
                turned = reversed_rows if at % ways else lambda rows: rows
                first = [v.sliced(v.sliced(part, 0, at, at + 1), 1, member, member + 1) for part in state]
                outputs, *last = one_way(turned(y), parameters[at * each :][:each], first, is_zero)
                both_ways.append(turned(outputs))
                last_states[at].append(last)
            y = v.concat(both_ways, 1)
        sequences.append(v.reshape(y, (steps, 1, y.shape[1])))
    y = v.concat(sequences, 1)
    problem = "has its final state used. A stream answers at every tick: use the sequence of outputs"
    finals = [
        v.reshape(v.concat([last[part] for members in last_states for last in members], 0), z.shape)
        if v.is_window.get()
        else v.unsupported(problem, z.shape)
        for part, z in enumerate(out[1:])
    ]
    return [v.transpose(y, 0, 1) if batch_first else y, *finals]


RULES.update(lstm=recurrent, gru=recurrent)
