"""Times LSTMs, convolutions and Mamba on attick and on the CPU peers, and rewrites their table."""

import argparse
import tempfile
import warnings
from pathlib import Path

import torch
from torch import Tensor

import attick
import cell_peers
import cells
import ours
import pages
import recurrent
import runtimes
import timing
from models import INPUTS
from timing import Peer, Times

ATTICK = "**attick**"
NATIVE = "attick from Rust"
BACK_TO_BACK = "attick from Rust, back to back"
RUNTIMES: dict[str, runtimes.Runtime] = {"OpenVINO": runtimes.openvino, "ONNX Runtime": runtimes.onnxruntime}
INDUCTOR = "AOTInductor, hand-tuned"
MAMBA_RS = "mamba-rs"
RATIOS: pages.Ratios = {"Times as fast as the best peer": ([*RUNTIMES, INDUCTOR, MAMBA_RS], ATTICK)}
TICKS = 100

# Each peer's forms of one model.
Forms = dict[str, list[Peer]]


def sequence_model(name: str, path: Path) -> tuple[Tensor, Tensor, Forms]:
    torch.manual_seed(0)
    model = recurrent.MODELS[name]().eval().requires_grad_(False)
    x = torch.randn(TICKS, model.inputs)
    attick.export(model, x[None, :16], path, mode="stream", warm_up=TICKS)
    forms = {
        label: [cell_peers.through_onnx(runtime, step, x) for step in recurrent.steps(model, as_sums=False)]
        for label, runtime in RUNTIMES.items()
    }
    forms[INDUCTOR] = [cell_peers.through_inductor(step, x) for step in recurrent.steps(model, as_sums=True)]
    return x, model(x[None])[0], forms


def mamba(path: Path) -> tuple[Tensor, Tensor, Forms]:
    torch.manual_seed(0)
    model = cells.Mamba().eval().requires_grad_(False)
    x = torch.randn(TICKS, INPUTS)
    attick.export(model, x[None, :16], path, mode="stream", state=model.first_state(), warm_up=TICKS)
    step = recurrent.MambaStep(model, as_sums=False)
    forms = {label: [cell_peers.through_onnx(runtime, step, x)] for label, runtime in RUNTIMES.items()}
    forms[INDUCTOR] = [cell_peers.through_inductor(recurrent.MambaStep(model, as_sums=True), x)]
    forms[MAMBA_RS] = [cell_peers.through_mamba_rs(model, x)]
    state = model.first_state()
    answers = []
    for row in x:
        y, state = model(row[None], state)
        answers.append(y)
    return x, torch.cat(answers), forms


def measure(name: str, rounds: int) -> Times:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.safetensors")
        x, want, forms = mamba(path) if name == "mamba" else sequence_model(name, path)
        forms[ATTICK] = [ours.from_python(path, x.numpy())]
        peers = {f"{label}/{at}": peer for label, each in forms.items() for at, peer in enumerate(each)}
        for peer in peers.values():
            timing.check(peer, want.numpy())

        def from_rust() -> Times:
            times = ours.bench(path)
            return {NATIVE: times["p50_ns"] / 1e3, BACK_TO_BACK: times["back_to_back"]["p50_ns"] / 1e3}

        fastest: Times = {}
        for form, time in timing.in_turns(peers, rounds, from_rust).items():
            label = form.partition("/")[0]
            fastest[label] = min(time, fastest.get(label, time))
    return fastest


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    results = {name: measure(name, rounds) for name in [*recurrent.MODELS, "mamba"]}
    pages.replace_table("benchmarks.md", pages.table("Carried state, p50 in µs", results, RATIOS))


if __name__ == "__main__":
    main()
