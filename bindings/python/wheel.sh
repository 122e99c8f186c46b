#!/bin/sh
# Builds a wheel that any Linux with glibc 2.17 or later takes, whatever this machine has: zig links it against
# that version's symbols.
# Usage: wheel.sh FOLDER; `make wheel` gives it maturin and zig.
set -eu
out=$(realpath --canonicalize-missing "${1:?usage: wheel.sh FOLDER}")
cd "$(dirname "$0")/../.."
maturin build --release --locked --zig --compatibility manylinux_2_17 --out "$out"
