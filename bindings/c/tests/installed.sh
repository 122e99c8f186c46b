#!/bin/sh
# Installs the C library in a temporary folder, then builds and runs its tests and examples as a user would,
# under AddressSanitizer. Needs a C and a C++ compiler, binutils, pkg-config and cmake.
set -eu
root=$(cd "$(dirname "$0")/../../.." && pwd)
tests=$root/bindings/c/tests
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
"$root/bindings/c/install.sh" "$work/prefix" dev

forbidden='^(parquet|dbn|csv|zstd|flate2|pyo3) '
dependencies=$(cargo tree --manifest-path "$root/bindings/c/Cargo.toml" --edges normal --prefix none)
libraries=$(ldd "$work/prefix/lib/libattick.so")
if echo "$dependencies" | grep -E "$forbidden" ||
    echo "$libraries" | grep -Ei 'libcuda|libnvrtc|libpython'; then
    echo "the C library must link no file reader, Python or CUDA library" >&2
    exit 1
fi

abi=$(sed -n 's/^#define ATTICK_ABI //p' "$work/prefix/include/attick.h")
readelf --dynamic "$work/prefix/lib/libattick.so" | grep -F "soname: [libattick.so.$abi]"
exported=$(nm --extern-only --defined-only --format=just-symbols "$work/prefix/lib/libattick.a")
if echo "$exported" | grep -v '^attick_'; then
    echo "the static library must export only attick_*" >&2
    exit 1
fi
# With link-time optimisation the other library has its runtime in the same object as its own function.
rustc --edition 2024 --crate-type staticlib -C lto "$tests/neighbour.rs" -o "$work/libneighbour.a"
for libraries in "prefix/lib/libattick.a libneighbour.a" "libneighbour.a prefix/lib/libattick.a"; do
    (cd "$work" && cc -Iprefix/include "$tests/neighbour.c" $libraries -lm -o neighbour && ./neighbour)
done
(cd "$work" && cc -Iprefix/include "$tests/own_libm.c" prefix/lib/libattick.a -lm -o m && ./m)

flags="-g -O1 -Wall -Wextra -Wpedantic -Werror -fsanitize=address,undefined -fno-sanitize-recover=all"
shared="$(PKG_CONFIG_PATH=$work/prefix/lib/pkgconfig pkg-config --cflags --libs attick)"
shared="$shared -Wl,-rpath,$work/prefix/lib"
cc -std=c11 $flags "$tests/api.c" $shared -o "$work/api"
cc -std=c11 $flags "$tests/mishaps.c" $shared -o "$work/mishaps"
cc -std=c11 $flags "$tests/operations.c" $shared -o "$work/operations"
cc -std=c11 $flags "$root/examples/gateway.c" $shared -pthread -o "$work/gateway_c"
# The first release's program, with that release's header and with today's.
released=$tests/release_0.1.0
cc -std=c11 $flags -I"$released" "$released/gateway.c" $shared -pthread -o "$work/released_binary"
cc -std=c11 $flags "$released/gateway.c" $shared -pthread -o "$work/released_source"
cmake -S "$root/examples" -B "$work/build" -DCMAKE_PREFIX_PATH="$work/prefix" -DCMAKE_C_FLAGS="$flags" \
    -DCMAKE_CXX_FLAGS="$flags" >/dev/null
cmake --build "$work/build" >/dev/null

second_model=$tests/two_levels.safetensors
(cd "$work" && ./api && ./mishaps "$second_model" && ./operations "$second_model")
for gateway in "$work/gateway_c" "$work/build/gateway_c" "$work/build/gateway_cpp" "$work"/released_*; do
    "$gateway" >"$work/output"
    grep -x 'strategy: 20000 predictions, 0 missed, [1-9][0-9]* signals' "$work/output"
done

# With the features of the Rust tests, which have built most of it.
programs=$(cargo build --manifest-path "$root/Cargo.toml" --workspace --exclude attick-python --bin attick \
    --example mold_sender --message-format json-render-diagnostics |
    sed -n 's/.*"executable":"\([^"]*\)".*/\1/p')
"$tests/wire.sh" "$work/build/mold_gateway" "$(echo "$programs" | grep '/mold_sender$')" \
    "$(echo "$programs" | grep '/attick$')"
