#!/bin/sh
# Builds the C library and installs it under a prefix, which may be moved afterwards.
# Usage: install.sh PREFIX [release|dev]
set -eu
prefix=${1:?usage: install.sh PREFIX [release|dev]}
here=$(cd "$(dirname "$0")" && pwd)
manifest=$here/Cargo.toml

# Built alone, so that no other package's features, such as the feed readers, get in.
library=$(cargo build --manifest-path "$manifest" --profile "${2:-release}" --message-format json-render-diagnostics |
    sed -n 's/.*"\([^"]*libattick_c\)\.a".*/\1/p')
[ -n "$library" ]
version=$(cargo pkgid --manifest-path "$manifest" | sed 's/.*[#@]//')

install -d "$prefix/include" "$prefix/lib/pkgconfig" "$prefix/lib/cmake/attick"
install -m 644 "$here/include/attick.h" "$prefix/include"
install -m 644 "$library.a" "$prefix/lib/libattick.a"
install -m 755 "$library.so" "$prefix/lib/libattick.so.0"
ln -sf libattick.so.0 "$prefix/lib/libattick.so"
install -m 644 "$here/attickConfig.cmake" "$prefix/lib/cmake/attick"
sed "s/@VERSION@/$version/" "$here/attickConfigVersion.cmake.in" >"$prefix/lib/cmake/attick/attickConfigVersion.cmake"
sed "s/@VERSION@/$version/" "$here/attick.pc.in" >"$prefix/lib/pkgconfig/attick.pc"
