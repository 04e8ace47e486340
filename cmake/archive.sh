#!/bin/bash
# archive.sh BUILD: makes the source archive in BUILD/packages.
set -euo pipefail
build=$(realpath -m "$1")
cd "$(dirname "$0")/.."
version=$(sed -n 's/^#define WEFT_VERSION_\(MAJOR\|MINOR\|PATCH\) //p' include/weft/types.h | paste -sd .)
archive=$build/packages/weft-$version.tar.gz

sources() {
    if [[ -e .git ]]; then
        git ls-files -z
    else
        find . \( -path ./build -o -samefile "$build" -o -name __pycache__ -o -path ./heat.png \
            -o -type d -exec test -e {}/CMakeCache.txt \; \) -prune -o ! -type d -printf '%P\0' | sort -z
    fi
}

mkdir -p "$build/packages"
sources | tar --null --files-from=- --transform="s,^,weft-$version/,S" --owner=0 --group=0 \
    --numeric-owner --mode=go=rX -czf "$archive"
echo "Wrote $archive"
