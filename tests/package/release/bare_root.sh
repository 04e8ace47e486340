#!/bin/bash
# The README's two commands in a new Debian 12, with only what they tell the user to install; then
# the .deb of that system. $TEST_ROOT names such a root to copy, which saves making one.
# shellcheck source-path=SCRIPTDIR/.. source=package.bash
source "$(dirname "$0")/../package.bash"

# Mounts go with the namespace, so that none is left in a folder that is about to be removed.
inside() {
    unshare --mount --pid --fork --mount-proc="$PWD/root/proc" chroot root \
        env -i HOME=/root PATH=/usr/sbin:/usr/bin:/sbin:/bin DEBIAN_FRONTEND=noninteractive \
        bash -c "cd /root/weft-* && $1"
}

test_debian_12() {
    need unshare chroot
    ((EUID == 0)) || skip "debootstrap and chroot need root"
    if [[ ${TEST_ROOT-} ]]; then
        must cp -a "$TEST_ROOT" root
    else
        need debootstrap
        must debootstrap bookworm root
    fi
    must "$root/cmake/archive.sh" "$PWD"
    must tar -xzf packages/weft-*.tar.gz -C root/root
    inside 'command -v make cc cmake' >log && fail "the root is not bare: $(<log)"

    must inside 'apt-get update && apt-get install -y make'
    inside 'make demo' >log 2>&1 && fail "it ran without a compiler"
    must inside "$(sed -n 's/^    //p' log)"
    must inside 'make demo'
    expect_heat_in log
    must inside 'make install PREFIX=~/weft'
    must inside 'cmake -S ~/weft/share/doc/weft/examples -B ~/examples && cmake --build ~/examples --target heat'
    must inside 'cd && weft/bin/weft run -n 4 examples/heat'
    expect_heat_in log

    must inside 'rm -r ~/weft && apt-get install -y --no-install-recommends dpkg-dev'
    must inside 'make package && dpkg --install build/packages/*.deb'
    must inside 'cd && cc /usr/share/doc/weft/examples/heat.c -lweft -o heat && weft run -n 4 ./heat'
    expect_heat_in log
    must inside 'dpkg --purge weft'
    expect_none "it left" "$(find root/usr -iname '*weft*')"
}

run_tests
