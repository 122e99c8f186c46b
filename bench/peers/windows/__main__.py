"""Writes the file of each window model."""

import argparse
from pathlib import Path

from . import MODELS, build

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS), metavar="MODEL")
parser.add_argument("--small", action="store_true", help="at sizes that an emulated GPU can run")
arguments = parser.parse_args()
arguments.folder.mkdir(parents=True, exist_ok=True)
for name in arguments.models:
    print(build(name, arguments.small).export(arguments.folder / f"{name}.safetensors"))
