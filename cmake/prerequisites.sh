#!/bin/sh
# prerequisites.sh BUILD: fails unless there is a C compiler and a CMake that can build Weft, and
# then prints the one command that gets them. It installs nothing.
set -u
least=3.21
cmake=${CMAKE:-cmake} cc=${CC:-cc} packages='' by_pip=''

# A compiler that lacks libc's headers is of no use.
compiles() {
    output=$(mktemp) || exit
    # shellcheck disable=SC2086 # It may be several words, such as `ccache gcc`.
    printf '#include <stdio.h>\n#include <stdatomic.h>\nint main(void) { return 0; }\n' |
        $1 -std=c11 -x c - -o "$output" 2>/dev/null
    status=$?
    rm -f "$output"
    return $status
}

# is_before VERSION OTHER
is_before() { [ "$(printf '%s\n' "$2" "$1" | sort -V | head -n 1)" != "$2" ]; }

if [ "${CC-}" ] && ! compiles "$cc"; then
    echo "CC is '$cc', which cannot build a C11 program. Unset it, or name another compiler." >&2
    exit 1
fi

ID='' ID_LIKE='' VERSION_ID=''
# shellcheck source=/dev/null
[ ! -r "${OS_RELEASE:=/etc/os-release}" ] || . "$OS_RELEASE"
sudo=
[ "$(id -u)" = 0 ] || sudo='sudo '
install='' compiler=gcc pip=python3-pip
case " $ID $ID_LIKE " in
*" debian "* | *" ubuntu "*) install="${sudo}apt-get update && ${sudo}apt-get install -y" compiler='gcc libc6-dev' ;;
*" fedora "* | *" rhel "*) install="${sudo}dnf install -y" ;;
*" suse "*) install="${sudo}zypper install -y" ;;
*" arch "*) install="${sudo}pacman -S --needed" pip=python-pip ;;
esac

if ! compiles "$cc" && ! compiles gcc && ! compiles clang; then
    echo "Weft needs a C11 compiler with the C library's headers, and there is none." >&2
    packages=" $compiler"
fi

version=$("$cmake" --version 2>/dev/null | sed -n '1s/.* version //p')
if [ -z "$version" ]; then
    echo "Weft needs CMake $least or later, and there is none." >&2
    # The CMake of these releases is too old.
    case $ID-$VERSION_ID in
    debian-1[01] | ubuntu-18.* | ubuntu-20.*) by_pip=yes ;;
    *) packages="$packages cmake" ;;
    esac
elif is_before "$version" $least; then
    echo "Weft needs CMake $least or later, and this is $version." >&2
    by_pip=yes
fi
[ "$packages$by_pip" ] || exit 0

[ -z "$by_pip" ] || python3 -m pip --version >/dev/null 2>&1 || packages="$packages $pip"
command=${packages:+$install$packages}
if [ "$packages" ] && [ -z "$install" ]; then
    echo "Install this system's packages for$packages, and try again." >&2
    exit 1
fi
# The Makefile looks there first.
[ -z "$by_pip" ] || command="${command:+$command && }python3 -m pip install --target '$1/cmake' cmake"
printf 'Run this, and try again:\n\n    %s\n\n' "$command" >&2
exit 1
