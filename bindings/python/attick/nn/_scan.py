"""The recurrence `h = decay * h + added`, over all ticks at once.

It is registered with PyTorch as an operation, so that the exporter sees it whole and makes it one state.
"""

import torch
from torch import Tensor

from .._torch import ops
from .._torch.rules import add, mul, rule


def linear_recurrence(decay: Tensor, added: Tensor) -> Tensor:
    """Row t is `decay[t] * row[t - 1] + added[t]`, from zeros. `added` is `[..., ticks, columns]`, and
    `decay` broadcasts to it.

    Work and memory grow as the ticks do, and the steps that wait for each other as their logarithm.
    """
    if added.ndim < 2 or added.is_complex() or decay.is_complex():
        raise ValueError(
            f"expected real numbers in [..., ticks, columns], found {added.dtype} {[*added.shape]}"
        )
    return torch.ops.attick.linear_recurrence(decay.expand_as(added), added)


def _scan(decay: Tensor, added: Tensor) -> Tensor:
    """Joins each pair of ticks into one step, solves that shorter recurrence, and fills in the rest.

    It only multiplies decays and never divides by them, so one of 0 is exact.
    """
    ticks = added.shape[-2]
    if ticks < 2:
        return added.clone()
    pairs = ticks // 2
    first_decay, first_added = (x[..., : 2 * pairs : 2, :] for x in (decay, added))
    second_decay, second_added = (x[..., 1::2, :] for x in (decay, added))
    odd = _scan(second_decay * first_decay, second_decay * first_added + second_added)
    later_even = decay[..., 2::2, :] * odd[..., : (ticks - 1) // 2, :] + added[..., 2::2, :]
    even = torch.cat([added[..., :1, :], later_even], -2)
    woven = torch.stack([even[..., :pairs, :], odd], -2).flatten(-3, -2)
    return torch.cat([woven, even[..., pairs:, :]], -2) if ticks % 2 else woven


_library = torch.library.Library("attick", "FRAGMENT")
_library.define("linear_recurrence(Tensor decay, Tensor added) -> Tensor")
_library.impl("linear_recurrence", _scan, "CompositeImplicitAutograd")


@rule("linear_recurrence")
def _export(out: Tensor, decay: ops.Operand, added: ops.Operand) -> ops.Node:
    ticks = out.shape[-2]
    if ops.is_window.get():
        rows = [ops.sliced(added, -2, 0, 1)]
        for tick in range(1, ticks):
            own_decay, own_added = (ops.sliced(x, -2, tick, tick + 1) for x in (decay, added))
            rows.append(add(mul(own_decay, rows[-1]), own_added))
        return ops.concat(rows, -2)
    decay, added = (ops.transpose(x, 0, -2) for x in (decay, added))
    state = ops.state(torch.zeros(added.shape[1:]), ticks)
    after = add(mul(decay, state), added)
    ops.keep(state, after)
    return ops.transpose(after, 0, -2)
