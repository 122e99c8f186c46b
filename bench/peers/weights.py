"""Weights under which a wrong cache, gain or statistic shows. PyTorch's initial ones can hide all three."""

import torch
from torch import nn


def sharpened(module: nn.Module) -> nn.Module:
    torch.manual_seed(1)
    with torch.no_grad():
        for name, x in module.state_dict().items():
            if name.endswith("running_var"):
                x.uniform_(0.5, 2)
            elif x.is_floating_point():
                x.mul_(1.5).add_(torch.randn_like(x) * (0.3 if x.ndim < 2 else 0.5 / x[0].numel() ** 0.5))
            if "bias_ih" in name:
                x[len(x) // 4 : len(x) // 2] += 3
    return module
