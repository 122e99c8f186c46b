#!/bin/bash
# Installs HEAD in each way that a user might, outside the checkout, and runs the main job with each.
# Usage: installs.sh [crates|cargo|pip|sdist|wheel|old_glibc|cmake]...
# `make installs` gives it maturin, zig, auditwheel and cmake. The way old_glibc also needs micromamba.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
git clone --quiet "$root" "$work/clone"
cd "$work"

# Shared, so that what two ways have in common is built once. Files from an archive look old to cargo, so
# attick's own crates must not be left over from another commit.
export CARGO_TARGET_DIR=${INSTALLS_TARGET_DIR:-$root/target/installs}
cargo clean --quiet --manifest-path clone/Cargo.toml --workspace --release

# The arguments are the command.
main_job() {
    rm -f predictions.csv report.html
    "$@" book --ticks 5000 >day.csv
    "$@" verify day.csv
    "$@" replay day.csv --out predictions.csv --report report.html
    [ "$(grep -c ',ok,' predictions.csv)" = 4919 ]
}

# The arguments are the interpreter. It must agree with the last main job.
python_job() {
    "$@" - <<'END'
import attick, numpy
model = attick.load("clone/engine/demo.safetensors")
answers = model.stream().run(attick.features("day.csv", model.recipe).rows)
written = numpy.loadtxt("predictions.csv", delimiter=",", skiprows=1, usecols=(4, 5, 6))
numpy.testing.assert_allclose(answers, written, atol=1e-5)
END
}

# In a new environment with nothing else, so that a missing dependency or file shows.
jobs_after_pip() {
    rm -rf venv && python -m venv venv
    venv/bin/pip install --quiet --disable-pip-version-check "$1"
    main_job venv/bin/attick
    python_job venv/bin/python
}

# Each crate is built from its package alone, and unoptimised, as in a user's own debug build.
with_crates() {
    local unpublished=(attick-python attick-stand-in attick-testing attick-tests attick-timings)
    (cd clone && cargo package --quiet --locked --no-verify --workspace "${unpublished[@]/#/--exclude=}" \
        --target-dir ../packages)
    mkdir crates
    printf '[workspace]\nresolver = "3"\nmembers = ["attick*"]\n[patch.crates-io]\n' >crates/Cargo.toml
    for package in packages/package/*.crate; do
        local folder
        folder=$(basename "$package" .crate)
        tar --extract --touch --file "$package" --directory crates
        ls "crates/$folder"/LICENSE-{APACHE,MIT} >/dev/null
        echo "${folder%-*} = { path = \"$folder\" }" >>crates/Cargo.toml
    done
    cp clone/Cargo.lock crates
    (cd crates && CARGO_PROFILE_DEV_DEBUG=false cargo build --quiet)
    main_job "$CARGO_TARGET_DIR/debug/attick"
}

with_cargo() {
    cargo install --quiet --locked --git "file://$work/clone" attick-cli --root prefix
    main_job prefix/bin/attick
}

with_pip() {
    jobs_after_pip "git+file://$work/clone"
}

with_sdist() {
    (cd clone && maturin sdist --out ../sources >/dev/null)
    jobs_after_pip sources/*.tar.gz
}

build_wheel() {
    [ -d clone/dist ] || clone/bindings/python/wheel.sh clone/dist
}

with_wheel() {
    build_wheel
    auditwheel show clone/dist/*.whl | tr '\n' ' ' | grep -oE 'the following platform tag: +"manylinux_2_17_\w+"'
    jobs_after_pip clone/dist/*.whl
}

# The wheel on the C library of CentOS 7, beside the oldest Python and NumPy that it allows. For x86-64.
with_old_glibc() {
    command -v micromamba >/dev/null || { echo "expected micromamba on the PATH, found none" >&2; exit 1; }
    build_wheel
    micromamba create --yes --quiet --prefix "$work/old" --override-channels --channel conda-forge \
        sysroot_linux-64=2.17 python=3.11 numpy=1.26 pip
    local libraries=$work/old/x86_64-conda-linux-gnu/sysroot/lib64
    local python=("$libraries/ld-linux-x86-64.so.2" --inhibit-cache --library-path "$libraries" old/bin/python)
    "${python[@]}" -c 'import os; print(os.confstr("CS_GNU_LIBC_VERSION"))' | grep -x 'glibc 2.17'
    "${python[@]}" -m pip install --quiet --no-index clone/dist/*.whl
    main_job "${python[@]}" old/bin/attick
    python_job "${python[@]}"
}

with_cmake() {
    make --silent -C clone install PREFIX="$work/prefix"
    cmake -S clone/examples -B build -DCMAKE_PREFIX_PATH="$work/prefix" >/dev/null
    cmake --build build >/dev/null
    build/gateway_c | grep '20000 predictions, 0 missed'
    build/gateway_cpp | grep '20000 predictions, 0 missed'
}

[ $# -gt 0 ] || set -- crates cargo pip sdist wheel old_glibc cmake
for way; do
    echo "== $way"
    "with_$way"
done
