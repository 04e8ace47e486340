#!/bin/bash
# A build without the network works on one host, and says why it goes no further.
source "$(dirname "$0")/harness.bash"
patience=120

# expect_reason PATTERN OPTION...: in the same folder each time, so that little is built again.
expect_reason() {
    must cmake -S "$root" -B bare -DCMAKE_BUILD_TYPE=None -DWEFT_CUDA=OFF -DWEFT_HIP=OFF \
        -DWEFT_WERROR=ON "${@:2}"
    must cmake --build bare --parallel "${JOBS:-2}" --target weft-cli weft-doctor ring
    WEFT=bare/bin/weft
    weft run -n 2 bare/examples/ring
    expect_status 0
    WEFT_ROUTE=proxy weft run -n 2 bare/examples/ring
    ((status != 0)) || fail "the proxy route works"
    expect_match err "this Weft has no network: $1"
    weft doctor --json
    expect_match out "this Weft has no network: $1"
}

test_left_out_or_not_found() {
    expect_reason 'it was built with -DWEFT_NETWORK=OFF' -DWEFT_NETWORK=OFF
    expect_reason "libfabric's headers were missing" -DWEFT_NETWORK=ON \
        "-DCMAKE_FIND_ROOT_PATH=$PWD/nothing" -DCMAKE_FIND_ROOT_PATH_MODE_INCLUDE=ONLY
}

run_tests
