#!/bin/sh
# Builds the C library and installs it under a prefix, which may be moved afterwards.
# Usage: install.sh PREFIX [release|dev]
set -eu
prefix=${1:?usage: install.sh PREFIX [release|dev]}
here=$(cd "$(dirname "$0")" && pwd)
manifest=$here/Cargo.toml

# Built alone, so that no other package's features, such as the feed readers, get in.
library=$(cargo build --manifest-path "$manifest" --profile "${2:-release}" \
    --message-format json-render-diagnostics | sed -n 's/.*"\([^"]*libattick_c\)\.a".*/\1/p')
[ -n "$library" ]
version=$(cargo pkgid --manifest-path "$manifest" | sed 's/.*[#@]//')

abi=$(sed -n 's/^#define ATTICK_ABI //p' "$here/include/attick.h")
fill_in() { sed "s/@VERSION@/$version/; s/@ABI@/$abi/" "$here/$1.in" >"$prefix/lib/$2/$1"; }

# Cargo's archive exports all of Rust's runtime and a copy of some of libm. Those would clash with another
# Rust library and stand in for the program's own fmod. So it becomes one object, in which only attick_* is
# global. Its section groups are dissolved, since a linker that dropped one as a repeat would take a local
# symbol with it.
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
wanted=$("${NM:-nm}" --dynamic --defined-only "$library.so" | sed -n 's/.* T \(attick_.*\)/--undefined=\1/p')
"${LD:-ld}" --relocatable --force-group-allocation $wanted "$library.a" -o "$work/attick.o"
"${OBJCOPY:-objcopy}" --wildcard --keep-global-symbol='attick_*' \
    --remove-section=.llvmbc --remove-section=.llvmcmd "$work/attick.o"
"${AR:-ar}" rcs "$work/libattick.a" "$work/attick.o"

install -d "$prefix/include" "$prefix/lib/pkgconfig" "$prefix/lib/cmake/attick"
install -m 644 "$here/include/attick.h" "$prefix/include"
install -m 644 "$work/libattick.a" "$prefix/lib"
install -m 755 "$library.so" "$prefix/lib/libattick.so.$abi"
ln -sf "libattick.so.$abi" "$prefix/lib/libattick.so"
fill_in attickConfig.cmake cmake/attick
fill_in attickConfigVersion.cmake cmake/attick
fill_in attick.pc pkgconfig
