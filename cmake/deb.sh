#!/bin/bash
# deb.sh BUILD [CMAKE_OPTIONS...]: makes the .deb in BUILD/packages. It uses dpkg's own tools, since
# only a strong xz sees that the shared and the static library hold the same kernels.
set -euo pipefail
umask 022
build=$(realpath -m "$1") cmake=${CMAKE:-cmake}
cd "$(dirname "$0")/.."
out=$build/packages
version=$(sed -n 's/^#define WEFT_VERSION_\(MAJOR\|MINOR\|PATCH\) //p' include/weft/types.h | paste -sd .)
maintainer=${DEBFULLNAME:-Weft}${DEBEMAIL:+ <$DEBEMAIL>}

# Leaves what is installed in debian/weft, where dpkg's tools look.
stage() {
    local libdir
    libdir=lib/$(dpkg-architecture -qDEB_HOST_MULTIARCH)
    "$cmake" -S . -B "$build/deb" -DCMAKE_INSTALL_PREFIX=/usr "-DCMAKE_INSTALL_LIBDIR=$libdir" \
        -DWEFT_ZSH_COMPLETIONS=share/zsh/vendor-completions "$@"
    MAKEFLAGS=--no-print-directory "$cmake" --build "$build/deb" --parallel "${JOBS:-1}"
    rm -rf "$build/deb/debian"
    DESTDIR=$tree "$cmake" --install "$build/deb" --strip >/dev/null
    strip --strip-debug --enable-deterministic-archives "$tree/usr/$libdir/libweft.a"
    find "$tree" -path '*/share/man/*' -type f -exec gzip -9n {} +
}

make_deb() {
    local programs
    { echo "Source: weft" && echo "Maintainer: $maintainer" && cat cmake/debian.control; } >"$build/deb/debian/control"
    cd "$build/deb"
    printf 'weft (%s) unstable; urgency=medium\n\n  * Weft %s.\n\n -- %s <%s>  %s\n' "$version" "$version" \
        "${DEBFULLNAME:-Weft}" "${DEBEMAIL-}" "$(date -R -d "@${SOURCE_DATE_EPOCH:-$EPOCHSECONDS}")" >debian/changelog
    gzip -9n <debian/changelog >"$tree/usr/share/doc/weft/changelog.gz"
    mkdir "$tree/DEBIAN"
    echo "activate-noawait ldconfig" >"$tree/DEBIAN/triggers"
    printf "%s ${version%%.*} weft (>= $version)\n" libweft libweft-shmem >"$tree/DEBIAN/shlibs"
    (cd "$tree" && find usr -type f -print0 | sort -z | xargs -0 md5sum >DEBIAN/md5sums)
    mapfile -t programs < <(find debian/weft/usr/{bin,lib,libexec} -type f \( -name '*.so.*' -o -executable \) ! -name 'osh*')
    dpkg-shlibdeps -xweft --warnings=0 "${programs[@]}"
    dpkg-gencontrol -Pdebian/weft
    dpkg-deb --root-owner-group -Zxz -z9 --build "$tree" "$out" >/dev/null
    echo "Wrote $out/weft_${version}_$(dpkg --print-architecture).deb"
}

mkdir -p "$out"
if ! command -v dpkg-shlibdeps >/dev/null; then
    echo "A .deb needs dpkg's tools. On Debian and Ubuntu: sudo apt-get install dpkg-dev" >&2
    exit 1
fi
tree=$build/deb/debian/weft
stage "${@:2}"
make_deb
