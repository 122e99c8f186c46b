"""The LSTMs and convolutions of Myrtle's VOLLO benchmarks, and how peers step them and Mamba."""

import copy
from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cells import Mamba
from step import summed

LSTM_OUTPUTS = 32
TAPS = 8


class Lstm(nn.Module):
    def __init__(self, width: int, layers: int) -> None:
        super().__init__()
        self.inputs = width
        self.lstm = nn.LSTM(width, width, layers, batch_first=True)
        self.head = nn.Linear(width, LSTM_OUTPUTS)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.lstm(x)[0])


class Cnn(nn.Module):
    def __init__(self, width: int, layers: int) -> None:
        super().__init__()
        self.inputs = width
        self.convs = nn.ModuleList(nn.Conv1d(width, width, TAPS) for _ in range(layers))

    def forward(self, x: Tensor) -> Tensor:
        x = x.transpose(1, 2)
        for conv in self.convs:
            x = x + conv(F.pad(x, (TAPS - 1, 0))).relu()
        return x.transpose(1, 2)


MODELS: dict[str, Callable[[], Lstm | Cnn]] = {
    "lstm-tiny": partial(Lstm, 128, 2),
    "lstm-small": partial(Lstm, 256, 3),
    "cnn-tiny": partial(Cnn, 128, 3),
    "cnn-small": partial(Cnn, 256, 3),
}


def linear(weight: Tensor, bias: Tensor) -> nn.Linear:
    layer = nn.Linear(weight.shape[1], len(weight))
    layer.load_state_dict({"weight": weight, "bias": bias})
    return layer.requires_grad_(False)


class Step(nn.Module):
    """Takes a tick `[1, inputs]` and the state, and gives the answer and the next state.

    With `as_sums` its products take the form that Inductor compiles to one C++ function.
    """

    first_state: list[Tensor]

    def __init__(self, as_sums: bool) -> None:
        super().__init__()
        self.as_sums = as_sums

    def product(self, layer: nn.Module, x: Tensor) -> Tensor:
        assert isinstance(layer, nn.Linear)
        return summed(layer, x[0])[None] if self.as_sums else layer(x)


class LstmStep(Step):
    """One product a layer, over the input and the last output side by side."""

    def __init__(self, model: Lstm, as_sums: bool) -> None:
        super().__init__(as_sums)
        self.head = model.head
        self.layers = nn.ModuleList()
        for weights in model.lstm.all_weights:
            from_input, from_output, input_bias, output_bias = weights
            self.layers.append(linear(torch.cat([from_input, from_output], 1), input_bias + output_bias))
        self.first_state = [torch.zeros(1, model.inputs) for _ in range(2 * len(self.layers))]

    def forward(self, x: Tensor, *state: Tensor) -> tuple[Tensor, ...]:
        new = []
        for layer, output, memory in zip(self.layers, state[::2], state[1::2], strict=True):
            take, keep, candidate, show = self.product(layer, torch.cat([x, output], 1)).chunk(4, 1)
            memory = keep.sigmoid() * memory + take.sigmoid() * candidate.tanh()
            x = show.sigmoid() * memory.tanh()
            new += [x, memory]
        return self.product(self.head, x), *new


class NativeLstmStep(Step):
    """Exports to a runtime's own LSTM operator."""

    def __init__(self, model: Lstm) -> None:
        super().__init__(as_sums=False)
        self.model = model
        self.first_state = [torch.zeros(model.lstm.num_layers, 1, model.inputs) for _ in range(2)]

    def forward(self, x: Tensor, output: Tensor, memory: Tensor) -> tuple[Tensor, ...]:
        y, state = self.model.lstm(x[None], (output, memory))
        return self.model.head(y[0]), *state


class CnnStep(Step):
    """One product a layer, over its older inputs and its newest side by side."""

    def __init__(self, model: Cnn, as_sums: bool) -> None:
        super().__init__(as_sums)
        self.layers = nn.ModuleList(
            linear(conv.get_parameter("weight").mT.flatten(1), conv.get_parameter("bias"))
            for conv in model.convs
        )
        self.first_state = [torch.zeros(1, (TAPS - 1) * model.inputs) for _ in self.layers]

    def forward(self, x: Tensor, *state: Tensor) -> tuple[Tensor, ...]:
        new = []
        for layer, older in zip(self.layers, state, strict=True):
            taps = torch.cat([older, x], 1)
            new.append(taps[:, x.shape[1] :])
            x = x + self.product(layer, taps).relu()
        return x, *new


class Summed(nn.Module):
    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, x: Tensor) -> Tensor:
        return summed(self.layer, x[0])[None]


class WrittenOutNorm(nn.Module):
    """An RMSNorm that exports to ONNX, where the runtimes fuse it again."""

    def __init__(self, norm: nn.RMSNorm) -> None:
        super().__init__()
        self.norm = norm

    def forward(self, x: Tensor) -> Tensor:
        return x / (x.pow(2).mean(-1, keepdim=True) + (self.norm.eps or 0)).sqrt() * self.norm.weight


class MambaStep(Step):
    def __init__(self, model: Mamba, as_sums: bool) -> None:
        super().__init__(as_sums)
        self.model = copy.deepcopy(model)
        self.first_state = [part for layer in model.first_state() for part in layer]
        for name, layer in list(self.model.named_modules()):
            if as_sums and isinstance(layer, nn.Linear):
                self.model.set_submodule(name, Summed(layer))
            elif isinstance(layer, nn.RMSNorm):
                self.model.set_submodule(name, WrittenOutNorm(layer))

    def forward(self, x: Tensor, *state: Tensor) -> tuple[Tensor, ...]:
        y, after = self.model(x, list(zip(state[::2], state[1::2], strict=True)))
        return y, *(part for layer in after for part in layer)


def steps(model: Lstm | Cnn, as_sums: bool) -> list[Step]:
    """The forms that a peer may run. It is given the time of its fastest."""
    if isinstance(model, Cnn):
        return [CnnStep(model, as_sums)]
    return [LstmStep(model, as_sums), *([] if as_sums else [NativeLstmStep(model)])]
