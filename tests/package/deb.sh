#!/bin/bash
# `make package` without kernels: the source archive, and the .deb that is built from it without git.
source "$(dirname "$0")/package.bash"

test_a_deb_from_the_source_archive() {
    need dpkg-shlibdeps readelf
    need_git
    local libdir options='CMAKE_FLAGS=-DWEFT_CUDA=OFF -DWEFT_HIP=OFF -DCMAKE_BUILD_TYPE=None'
    libdir=lib/$(dpkg-architecture -qDEB_HOST_MULTIARCH)
    must "$root/cmake/archive.sh" "$PWD/first"
    tar -tzf first/packages/weft-*.tar.gz | sort >listed
    expect_none "git has other files" "$(cut -d/ -f2- listed | diff - <(git -C "$root" ls-files | sort))"
    must tar -xzf first/packages/weft-*.tar.gz
    must mv weft-* 'the source'
    must make -C 'the source' package "$options"
    # Now there is a build to leave out.
    must make -C 'the source' package "$options"
    cp 'the source'/build/packages/* . && rm -r 'the source'
    expect_none "the second archive differs" "$(tar -tzf weft-*.tar.gz | sort | diff listed -)"

    must dpkg-deb --raw-extract weft_*.deb deb
    expect_match deb/DEBIAN/control '^Depends: libc6 \(>= [0-9.]+\)$'
    expect_match deb/DEBIAN/control '^Recommends: .*libfabric1'
    expect_match deb/DEBIAN/triggers ldconfig
    expect_none "these are not root's" "$(dpkg-deb --contents weft_*.deb | grep -v root/root)"
    expect_none "these are not compressed" "$(find deb -path '*/share/man/*' -type f ! -name '*.gz')"
    must readelf -SW "deb/usr/$libdir/libweft.so.1" deb/usr/bin/weft
    expect_none "it is not stripped" "$(grep -F .symtab log)"

    heat_in_every_way "$PWD/deb/usr" "$libdir"
    must bounded deb/usr/bin/weft check -n 4 ./weft 16 2
    must bounded deb/usr/bin/weft bench --help
    must deb/usr/libexec/weft/bin/oshcc --showme:link
    expect_match log "^-L$PWD/deb/usr/$libdir "
}

run_tests
