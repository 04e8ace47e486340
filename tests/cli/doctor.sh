#!/bin/bash
# `weft doctor`, on the fake machine and on one with no GPU.
source "$(dirname "$0")/harness.bash"
source "$(dirname "$0")/doctor.bash"
patience=200
fakes=$build/tests/fake/lib
unset "${!WEFT_@}" FAKE_MACHINE FAKE_GDRCOPY SPOIL

# The settings tell machines apart, so the size of this one's memory keeps other runs out of it.
machine() {
    unset CUDA_VISIBLE_DEVICES
    export LD_LIBRARY_PATH=$fakes:$fakes/gdrcopy-2.5 WEFT=$build/tests/cli/fake-doctor
    export FAKE_MACHINE="gpu_bytes=$(((4 << 30) + BASHPID)) gpus=2 mps $*"
}

# The network's lines have doctor_network.sh, and libfabric is slow to load.
doctor() {
    hide libfabric.so.1 libmlx5.so.1
    if [[ $WEFT == */weft ]]; then weft doctor "$@"; else weft "$@"; fi
}

# examine STATUS OPTION...
examine() {
    doctor --json "${@:2}"
    expect_status "$1"
    read_report
    sed -Ei '/^(libfabric|rdma|pmix|mlx5[a-z_]*|network_[a-z]+)\|/d' checks tests
}

# The limits are the host's, and have cases of their own.
expect_only_no() {
    grep -vE '^(locked_memory|open_files)\|' checks >rest
    expect_named rest no "$@"
}

test_usage() {
    local words
    weft doctor --help
    expect_status 0
    expect_match out '^Usage: weft doctor'
    for words in --jsn extra --timeout '--timeout 0' '--timeout=1s' '--timeout nan' '--timeout='; do
        read -ra options <<<"$words"
        weft doctor "${options[@]}"
        expect_status 2
        expect_empty out
        expect_match err "^weft doctor: .*${words%%[ =]*}"
    done
}

test_no_driver() {
    hide libcuda.so.1
    examine 0 --test
    expect_empty err
    expect_only_no driver
    expect_check driver no libcuda.so.1 'on the CPU' 'install their driver'
    expect_check multicast - 'see driver'
    expect_check descriptors yes 'host memory'
    expect_named tests yes host_threads host_processes checks
    expect_named tests no
    expect_test host_processes yes '2 processes: put.signal, barrier, software multicast'
}

test_healthy_machine() {
    machine gpus=8
    examine 0 --test
    expect_empty err
    expect_only_no
    expect_named checks -
    expect_check gpus yes '8 x .*sm_90, 4 GiB'
    expect_check peer_access yes 'each of 8 GPUs.* are atomic'
    expect_check descriptors yes 'GPU memory'
    expect_check fabric yes 'clique'
    expect_check gdrcopy yes 'library 2.5, gdrdrv 2.5, a write-combined'
    expect_named tests yes host_{threads,processes} pinned gpu_{threads,descriptors,ipc,fabric,peers} \
        switch_{threads,descriptors,fabric} buffer_{gdrcopy,pinned} checks
    expect_equal "$(wc -l <tests) $(grep -o "'usable': True" facts | wc -l)" '14 8'
    expect_test switch_threads yes '8 threads, a GPU each: put.signal, barrier, multicast, suspend'
}

test_text_fits_one_screen() {
    machine gpus=8 no_switch fabric=2
    hide libgdrapi.so.2
    doctor
    expect_status 0
    expect_match out '^GPUs +yes 8 x '
    grep -A 4 '^multicast' out >line
    expect_match line '^multicast +no  the GPU has no multicast'
    expect_match line '^ +instead: .*software'
    expect_match line '^ +fix: .*NVSwitch'
    (($(wc -l <out) <= 40 && $(wc -L <out) <= 100)) || fail "$(wc -lL <out) lines and columns"
}

test_report_for_a_bug_has_no_secret() {
    local format
    hide libcuda.so.1
    export WEFT_JOB=hunter2 WEFT_TOKEN=hunter2 CUDA_KEY=hunter2 WEFT_TIMEOUT=77
    for format in --json --test; do
        doctor --test "$format"
        expect_match out 'WEFT_TIMEOUT.{1,4}77'
        expect_match out 'CUDA_VISIBLE_DEVICES'
        expect_match out "Linux [0-9]"
        expect_match out 'WEFT_JOB names no'
        ! grep -q hunter2 out err || fail 'it shows a secret'
    done
}

test_under_the_launcher() {
    hide libcuda.so.1 libfabric.so.1
    weft run -n 1 "$WEFT" doctor --test
    expect_status 0
    expect_match out '^variables +yes'
    expect_match out '^3 passed, 0 failed, 15 not tried'
}

test_no_gpu_is_visible() {
    machine
    CUDA_VISIBLE_DEVICES='' examine 0 --test
    expect_only_no gpus
    expect_check driver yes CUDA
    expect_check gpus no CUDA_VISIBLE_DEVICES CPU 'unset it'
}

test_one_gpu() {
    machine gpus=1
    examine 0 --test
    expect_only_no
    expect_named checks - peer_access multicast
    expect_named tests - gpu_peers switch_{threads,descriptors,fabric}
    expect_test gpu_descriptors yes '2 processes on one GPU'
}

# The real program, whose kernels the fake takes for its own if it has any.
test_the_librarys_own_kernels() {
    machine
    WEFT=$build/bin/weft examine 0 --test
    if grep -q '^CUDAToolkit_NVCC_EXECUTABLE:.*/nvcc$' "$build/CMakeCache.txt"; then
        expect_only_no
    else
        expect_only_no kernels multicast
        expect_check kernels no 'without nvcc' 'your own kernels work' 'with nvcc'
    fi
}

test_kernels_that_do_not_load() {
    machine fail=cuModuleLoadData:209
    examine 0 --test
    expect_only_no kernels multicast
    expect_check kernels no cuModuleLoadData 'weft_host_' 'update the driver'
    expect_test gpu_descriptors yes "the driver.*s copies, suspend"
    expect_test buffer_gdrcopy yes 'to the driver and back'
}

# expect_no_switch SETTING REASON FIX
expect_no_switch() {
    machine "$1"
    examine 0 --test
    expect_only_no multicast
    expect_check multicast no "$2" software "$3"
    expect_named tests - switch_{threads,descriptors,fabric}
}

test_no_switch() { expect_no_switch no_switch 'has no multicast' NVSwitch; }
test_switch_slots_used_up() { expect_no_switch switch_slots=-1 'slots' 'other jobs'; }
test_deaf_switch() { expect_no_switch deaf_switch 'failed its trial' fabricmanager; }

# expect_no_fabric SETTING REASON FIX
expect_no_fabric() {
    machine "$1"
    examine 0
    expect_only_no fabric
    expect_check fabric no "$2" descriptors "$3"
}

test_no_fabric() { expect_no_fabric fabric=1 'has no fabric handles' 'NVLink domain'; }
test_fabric_refused() { expect_no_fabric fabric=2 'refused.*NOT_PERMITTED' 'IMEX channel'; }

test_fabric_within_one_host() {
    machine nvml=4
    examine 0
    expect_check fabric yes 'hosts cannot: .*no NVLink domain'
}

test_no_peer_access() {
    machine no_peer_access
    examine 0 --test
    expect_only_no peer_access multicast
    expect_check peer_access no 'GPU 0 cannot reach .* GPU 1' 'pinned host memory' 'nvidia-smi topo'
    expect_test gpu_threads yes 'on one GPU'
}

test_no_peer_atomics() {
    machine no_peer_atomics no_switch
    examine 0 --test
    expect_check peer_access yes 'not atomic'
    expect_test gpu_peers yes 'multicast but for reduce'
}

test_no_virtual_memory() {
    machine fail=cuMemCreate:801
    examine 0
    expect_check virtual_memory no 'cuMemCreate.*NOT_SUPPORTED' 'pinned memory' 'update the driver'
    expect_check kernels yes
    expect_check descriptors yes 'host memory'
    expect_check fabric - 'see virtual memory'
}

test_gpus_that_do_not_open() {
    machine fail=cuDevicePrimaryCtxRetain:2
    examine 1 --test
    expect_check gpus no 'GPU 0: .*OUT_OF_MEMORY' CPU nvidia-smi
    expect_test checks no 'see GPUs'
    expect_match facts "'usable': False"
}

# expect_no_gdrcopy REASON FIX
expect_no_gdrcopy() {
    examine 0 --test
    expect_only_no gdrcopy
    expect_check gdrcopy no "$1" 'pinned host memory' "$2"
    expect_named tests - buffer_gdrcopy
}

test_gdrcopy_missing() {
    machine
    hide libgdrapi.so.2
    expect_no_gdrcopy 'not installed' 'install it'
}

test_gdrcopy_cannot_open() {
    machine
    FAKE_GDRCOPY=no_device expect_no_gdrcopy 'cannot open /dev/gdrdrv' 'module|both|writable'
}

test_gdrcopy_without_its_module() {
    machine
    LD_LIBRARY_PATH=$fakes:$fakes/gdrcopy-2.6 FAKE_GDRCOPY=dma_buf examine 0
    expect_check gdrcopy yes 'library 2.6, DMA-BUF'
}

test_old_driver() {
    machine
    LD_LIBRARY_PATH=$fakes/old:$LD_LIBRARY_PATH examine 0 --test
    expect_check driver yes 'too old for multicast'
    expect_check multicast no 'driver has no multicast' software 'update it'
    expect_test gpu_descriptors yes
}

test_driver_that_is_too_old() {
    LD_LIBRARY_PATH=$build/tests/cli/driver examine 0
    expect_check driver no 'libcuda.so.1 lacks cu' CPU 'update the NVIDIA driver'
}

test_mps() {
    machine mps=0
    PATH=$here/mps:$PATH examine 0
    expect_check mps no 'no daemon.* is in PATH' 'take turns' 'weft run --mps'
    [[ ! -e events ]] || fail 'the control program was run'
    bounded env PATH="$PWD" "$WEFT" --json >out
    read_report
    expect_check mps no 'not in PATH' 'take turns' 'install it'
}

test_driver_that_hangs() {
    machine hang=cuInit
    examine 1 --test --timeout 3
    expect_check driver no 'hung for 3 s' 'fail alike' 'raise --timeout.*dmesg'
    expect_test checks no 'see driver'
}

test_call_that_exits() {
    machine exit=cuMulticastBindMem:0
    examine 1 --test
    expect_only_no multicast
    expect_check multicast no 'crashed .exit status 0. while making a window' WEFT_DISABLE dmesg
    expect_named tests - switch_{threads,descriptors,fabric}
    expect_test checks no 'see multicast'
}

has_trial() { trial=$(grep -ls "^PPid:.$launcher$" /proc/[0-9]*/status | cut -d / -f 3) && [[ $trial ]]; }

start_hung_trial() {
    machine hang=cuInit
    start --json
    eventually has_trial
}

test_trial_that_is_killed() {
    start_hung_trial
    kill -KILL "$trial"
    finish
    expect_status 0
    read_report
    expect_check driver no 'crashed .Killed.' 'fail alike' dmesg
}

test_trial_dies_with_the_doctor() {
    start_hung_trial
    kill -KILL "$launcher"
    finish
    eventually is_dead "$trial"
}

# expect_caught CALL TEST WHAT
expect_caught() {
    SPOIL=$1 examine 1 --test
    grep -h "^$2|" checks tests >found
    expect_match found "\|no\|wrong data after $3"
}

test_wrong_data_on_the_host() {
    machine
    hide libcuda.so.1
    expect_caught host_put host_processes 'a put'
    expect_caught host_multicast_store host_threads 'a multicast store'
    expect_caught host_multicast_reduce host_threads 'a multicast reduce'
    expect_caught host_multicast_load_reduce host_threads 'a multicast load-reduce'
    SPOIL=host_put doctor --test
    expect_match out '^host, threads +FAILED wrong data'
}

test_wrong_data_on_a_gpu() {
    machine gpus=1
    expect_caught host_packet_wait kernels "a kernel"
    expect_caught buffer_write buffer_pinned "a buffer"
    expect_caught team_suspend gpu_threads resuming
}

test_low_limits() {
    local unprivileged=()
    ((EUID != 0)) || unprivileged=(setpriv --bounding-set -ipc_lock --inh-caps -ipc_lock)
    "${unprivileged[@]}" true || skip 'this root cannot give up the right to lock memory'
    hide libcuda.so.1
    (ulimit -Sl 64 -Sn 100 && bounded "${unprivileged[@]}" "$WEFT" doctor --json >out)
    read_report
    expect_check locked_memory no 'ulimit -l. is 64 KiB' 'GPU driver' 'ulimit -l unlimited'
    expect_check open_files no 'ulimit -n. is 100,' 'run out' 'raise'
}

test_ample_limits() {
    ulimit -Sn 1024 || skip 'the hard limit on open files is low'
    hide libcuda.so.1
    examine 0
    expect_check open_files yes 'held 1024'
    ulimit -Sl 65536 2>/dev/null || return 0
    examine 0
    expect_check locked_memory yes '65536 KiB'
}

test_disabled_features() {
    local name
    machine
    WEFT_DISABLE=multicast,fabric,gdrcopy examine 0 --test
    expect_check variables yes 'turns off multicast,fabric,gdrcopy'
    expect_only_no fabric multicast gdrcopy
    for name in fabric multicast gdrcopy; do
        expect_check "$name" no "WEFT_DISABLE names $name" . 'take it out'
    done
}

test_bad_variables() {
    machine
    export WEFT_LOG=loud WEFT_TIMEOUT=soon WEFT_DISABLE=all
    examine 0
    expect_only_no variables
    expect_check variables no 'WEFT_LOG=loud.*WEFT_TIMEOUT=soon.*WEFT_DISABLE=all' fails unset
    hide libcuda.so.1
    examine 1 --test
    expect_test checks no 'see variables'
}

test_any_text_is_valid_json_and_harmless_on_a_terminal() {
    hide libcuda.so.1
    # Sound characters; then a surrogate, an overlong form, one beyond Unicode, and one cut short.
    export WEFT_LOG=$'"\\\n\e[2J\xc3\xa9\xf0\x9f\xa7\xb5\xed\xa0\x80\xc0\x80\xf4\x90\x80\x80\xe2\x82'
    examine 0
    grep -qF "'WEFT_LOG': '\"\\\\\\n\\x1b[2J\\xe9\\U0001f9f5$(printf '\\ufffd%.0s' {1..11})'" facts ||
        fail "$(<facts)"
    doctor --test
    ! grep -q '[^ -~]' out || fail 'the text has odd characters'
}

test_output_that_cannot_be_written() {
    [[ -w /dev/full ]] || skip 'there is no /dev/full'
    hide libcuda.so.1
    bounded "$WEFT" doctor >/dev/full 2>err
    expect_equal $? 1
    expect_match err 'cannot write'
}

test_ignored_sigchld_hides_no_crash() {
    machine exit=cuInit:9
    bounded bash -c 'trap "" CHLD; exec "$WEFT"' >out
    expect_match out 'crashed .exit status 9. while starting the driver'
}

run_tests
