#!/bin/bash
# Other programs' cases again, on the shim's efa and cxi.
source "$(dirname "$0")/../cli/harness.bash"
patience=400
shim=$build/tests/net/lib
unset "${!WEFT_@}" SHIM CUDA_VISIBLE_DEVICES

# on NETWORK PROGRAM WORD...: a skip would mean that the shim was not found.
on() {
    [[ -e $shim/libfabric.so.1 ]] || skip "this build has no libfabric"
    WEFT_NETWORK=$1 LD_LIBRARY_PATH=$shim:${LD_LIBRARY_PATH-} bounded "$build/cases/$2" "${@:3}" \
        >out 2>&1 || fail "status $?: $(grep -av '^ok ' out | head -c 600)"
    expect_match out '^ok '
    ! grep -a '^skip ' out || fail "a case was skipped"
}

test_layer_on_efa() { on efa net-moving; }
test_layer_on_cxi() { on cxi net-moving; }
test_conformance_on_efa() { on efa conformance network_processes; }
test_conformance_on_two_rails_of_cxi() { on cxi:cxi0,cxi1 conformance network_between_hosts_of; }
test_conformance_of_gpu_memory_on_efa() { SHIM=hmem on efa fake-conformance network_gpu_threads; }

run_tests
