# Shared by the tests of the `weft` command. A script sources this, defines functions named
# test_*, and calls run_tests. Each runs in a subshell, in an empty folder of its own.
set -u
build=$(realpath "${1:?usage: $0 BUILD_DIR}")
here=$(dirname "$(realpath "$0")")
export PATH=$here/bin:$PATH WEFT=$build/bin/weft RANK=$build/tests/cli/fake-rank LC_ALL=C
unset FAKE_GPUS FAKE_MPS CUDA_MPS_PIPE_DIRECTORY CUDA_MPS_LOG_DIRECTORY
# Keeps a real driver out of it.
export CUDA_VISIBLE_DEVICES=
export LSAN_OPTIONS=suppressions=$here/../harness/leaks.txt:print_suppressions=0
ulimit -c 0
patience=15
# Cases that neither share anything nor race a clock can run side by side.
at_once=1

fail() {
    echo "$*"
    exit 1
}

skip() {
    echo "$*"
    exit 77
}

bounded() { timeout -s KILL "$patience" "$@"; }

# Runs weft to its end. Leaves the files `out` and `err`, and $status.
weft() {
    bounded "$WEFT" "$@" >out 2>err
    status=$?
}

# Starts weft, with its output wherever the caller's goes. Sets $launcher.
start_plain() {
    timeout -s KILL "$patience" sh -c 'echo $$ >launcher; exec "$@"' sh "$@" &
    background=$!
    await launcher
    launcher=$(<launcher)
    rm launcher
}

start() { start_plain "$WEFT" "$@" >out 2>err; }

finish() {
    wait "$background" 2>/dev/null
    status=$?
    background=
}

eventually() {
    local deadline=$((SECONDS + patience))
    until "$@"; do
        ((SECONDS < deadline)) || fail "never true: $*"
        sleep 0.01
    done
}

await() { command await "$@" || fail "nothing came in $*"; }

# R, S, T and so on; nothing if there is no such process.
state_of() { sed 's/.*) \(.\).*/\1/' "/proc/$1/stat" 2>/dev/null; }
is_stopped() { [[ $(state_of "$1") == T ]]; }
is_awake() { [[ $(state_of "$1") == [RS] ]]; }
is_dead() { [[ $(state_of "$1") =~ ^[ZX]?$ ]]; }

# Repeats, since signals that come close together count as one.
interrupt_until_dead() {
    while ! is_dead "$launcher" && kill -INT "$launcher" 2>/dev/null; do sleep 0.05; done
}

expect_status() {
    ((status == $1)) || fail "status $status, not $1: $(head -c 300 err 2>/dev/null)"
}

expect_equal() { [[ $1 == "$2" ]] || fail "got '${1:0:300}', not '$2'"; }

# expect_lines FILE LINE...: these lines, in any order, and no others.
expect_lines() { expect_equal "$(sort "$1")" "$(printf '%s\n' "${@:2}" | sort)"; }

expect_match() { grep -qE -- "$2" "$1" || fail "no /$2/ in '$(head -c 300 "$1")'"; }

expect_empty() { [[ ! -s $1 ]] || fail "$1 holds '$(head -c 300 "$1")'"; }

# Every process that wrote a *.pid file is gone.
expect_no_leftovers() {
    local file
    for file in *.pid; do
        [[ -s $file ]] || fail "no process id in $file"
        is_dead "$(<"$file")" || fail "the process of $file is left"
    done
}

# refused PATTERN ARGS...: weft takes them for bad usage, and says that.
refused() {
    weft "${@:2}"
    expect_status 2
    expect_empty out
    expect_match err "$1"
}

need_network() {
    weft bench --cpu --route proxy rate --op notify --seconds 0.0001
    ! grep -qE 'this Weft has no network|the network needs libfabric' err ||
        skip "this build has no network, or this host no libfabric"
}

run_one() {
    background=
    # `timeout` passes this on to weft.
    trap '[[ -z $background ]] || kill "$background"' EXIT
    "$1"
}

# Prints the case's line at once, so that cases side by side do not mix theirs.
report_one() {
    local name=${1#test_}
    mkdir "$scratch/$name"
    (cd "$scratch/$name" && run_one "$1") >"$scratch/$name.why" 2>&1 </dev/null
    case $? in
    0) echo "ok $name" ;;
    77) echo "skip $name: $(<"$scratch/$name.why")" ;;
    *)
        echo "not ok $name: $(tr '\n' ' ' <"$scratch/$name.why")"
        touch "$scratch/.failed"
        ;;
    esac
}

# TEST_ONLY is a pattern for the names of those to run.
run_tests() {
    local test running=0
    scratch=$(mktemp -d)
    trap 'rm -rf "$scratch"' EXIT
    for test in $(compgen -A function test_ | grep -E "${TEST_ONLY-}"); do
        if ((at_once == 1)); then
            report_one "$test"
            continue
        fi
        ((running++ < at_once)) || wait -n
        report_one "$test" &
    done
    ((running == 0)) || wait
    [[ ! -e $scratch/.failed ]]
    exit
}
