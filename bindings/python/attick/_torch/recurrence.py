"""Translations of LSTM and GRU layers."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from . import ops
from .ops import Node, Operand, Unsupported, binary, unary
from .rules import RULES, add, mul


def reversed_rows(x: Node) -> Node:
    return ops.gather(x, 0, torch.arange(x.shape[0]).flip(0))


def unrolled(gates: Node, weight: Tensor, bias: Tensor, state: Sequence[Operand]) -> list[Node]:
    """A step at a time, for what the graph's operation leaves out: a first state, and an LSTM's last cell."""
    width, matrix, rows = weight.shape[1], ops.transpose(weight), []
    hidden, *cell = (ops.reshape(part, (1, width)) for part in state)
    for step in range(gates.shape[0]):
        sides = ops.sliced(gates, 0, step, step + 1), add(ops.matmul(hidden, matrix), bias)
        given, recurrent, both = (
            [ops.sliced(side, 1, at, at + width) for at in range(0, len(weight), width)]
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
    return [ops.concat(rows, 0), hidden, *cell]


def one_way(x: Node, parameters: Sequence[Tensor], state: Sequence[Operand], is_zero: bool) -> list[Node]:
    """One layer in one direction on `[steps, inputs]`: its outputs, then each part of its last state."""
    inward, onward, *biases = parameters
    bias = biases[1] if biases else torch.zeros(len(onward))
    gates = add(ops.matmul(x, ops.transpose(inward)), biases[0] if biases else None)
    # Nodes that no output needs never enter the trace.
    results = unrolled(gates, onward, bias, state) if ops.is_window.get() else []
    if is_zero and not ops.is_cell.get():
        shape, cell = (x.shape[0], onward.shape[1]), "lstm" if len(state) == 2 else "gru"
        y = ops.node("rnn", [gates, ops.transpose(onward), bias], shape, cell=cell)
        results[:2] = y, ops.sliced(y, 0, -1)
    return results


def recurrent(out: Sequence[Tensor], x: Node, state: Any, parameters: Any, *rest: Any) -> list[Node]:
    if len(rest) != 6 or not isinstance(rest[0], bool):
        raise Unsupported("takes a packed sequence. Pass a plain tensor")
    has_biases, layers, _, _, bidirectional, batch_first = rest
    state = state if isinstance(state, list | tuple) else [state]
    is_zero = not any(isinstance(part, Node) or part.any() for part in state)
    if bidirectional:
        ops.require_window("is bidirectional, so it sees the future. Run it forwards only")
    if not is_zero:
        ops.require_window(
            "starts from a state other than zeros. Leave the initial state out, pass it as state="
        )
    if any(isinstance(parameter, Node) for parameter in parameters):
        raise Unsupported("has weights that depend on the input. Write its steps out")
    each, ways = 4 if has_biases else 2, 1 + bidirectional
    if len(parameters) != layers * ways * each:
        raise Unsupported("has a proj_size, which is not supported. Use a Linear after it")
    x = ops.transpose(x, 0, 1) if batch_first else ops.as_node(x)
    (steps, batch, _), sequences = x.shape, []
    last_states: list[list[list[Node]]] = [[] for _ in range(layers * ways)]
    for member in range(batch):
        y = ops.reshape(ops.sliced(x, 1, member, member + 1), (steps, x.shape[2]))
        for layer in range(layers):
            both_ways = []
            for at in range(layer * ways, (layer + 1) * ways):
                turned = reversed_rows if at % ways else lambda rows: rows
                first = [ops.sliced(ops.sliced(part, 0, at, at + 1), 1, member, member + 1) for part in state]
                outputs, *last = one_way(turned(y), parameters[at * each :][:each], first, is_zero)
                both_ways.append(turned(outputs))
                last_states[at].append(last)
            y = ops.concat(both_ways, 1)
        sequences.append(ops.reshape(y, (steps, 1, y.shape[1])))
    y = ops.concat(sequences, 1)
    problem = "has its final state used. A stream answers at every tick: use the sequence of outputs"
    finals = [
        ops.reshape(ops.concat([last[part] for members in last_states for last in members], 0), z.shape)
        if ops.is_window.get()
        else ops.unsupported(problem, z.shape)
        for part, z in enumerate(out[1:])
    ]
    return [ops.transpose(y, 0, 1) if batch_first else y, *finals]


RULES.update(lstm=recurrent, gru=recurrent)
