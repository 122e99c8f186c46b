#!/bin/bash
# Runs the kernels, the ring, the clock and `attick verify` on an emulated 64-bit Arm CPU, built by the oldest
# Rust that attick supports. Emulation shows wrong answers, but neither Arm's speed nor its memory ordering.
# Usage: arm.sh TOOLS, a folder in which the compilers are installed on the first run.
set -euo pipefail
tools=$(realpath --canonicalize-missing "${1:?usage: arm.sh TOOLS}")
cd "$(dirname "$0")/.."
target=aarch64-unknown-linux-gnu
oldest_rust=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
compilers=$tools/rust-$oldest_rust

need() {
    command -v "$1" >/dev/null || { echo "expected $1 on the PATH, found none: $2" >&2; exit 1; }
}

install_compilers() {
    need micromamba "install it, so that it can fetch Rust $oldest_rust and a C compiler for Arm"
    micromamba create --yes --quiet --prefix "$compilers" --override-channels --channel conda-forge \
        "rust=$oldest_rust" "rust-std-$target=$oldest_rust" gcc_impl_linux-aarch64
    touch "$compilers/.installed"
}

need qemu-aarch64 "install Debian's package qemu-user"
[ -e "$compilers/.installed" ] || install_compilers

export PATH=$compilers/bin:$PATH
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-target}/arm
export CARGO_BUILD_TARGET=$target
export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-conda-linux-gnu-gcc
export CC_aarch64_unknown_linux_gnu=aarch64-conda-linux-gnu-gcc
export AR_aarch64_unknown_linux_gnu=aarch64-conda-linux-gnu-ar
export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER=qemu-aarch64
# A test that starts a second process needs the emulator too.
export ATTICK_TEST_EMULATOR=qemu-aarch64
export QEMU_LD_PREFIX=$compilers/aarch64-conda-linux-gnu/sysroot
# Rust's programs unwind through this library, which the C compiler keeps outside the system's folders.
unwinder=$(aarch64-conda-linux-gnu-gcc -print-file-name=libgcc_s.so.1)
export QEMU_SET_ENV=LD_LIBRARY_PATH=${unwinder%/*}
# A machine that lacks NEON is then an error, and not a quiet run of the portable kernels.
export ATTICK_SIMD=neon

# Always the same packages, since another choice would change features and build everything again.
run_tests() {
    cargo test --quiet --locked -p attick-cpu -p attick -p attick-cli "$@"
}

# The tests of the gateway have built the command.
verify() {
    qemu-aarch64 "$CARGO_TARGET_DIR/$target/debug/attick" verify "$@"
}

# The Neoverse N1, as in Graviton 2, has an instruction for products in 8 bits.
export QEMU_CPU=neoverse-n1
run_tests --lib
run_tests --test gateway ring::
verify
verify --half --tolerance 0.01
verify --int8 --tolerance 0.2

# The Cortex-A72, as in the first Graviton, has none.
export QEMU_CPU=cortex-a72
run_tests --lib int8
verify --int8 --tolerance 0.2
