# Shared by the tests of jobs whose hosts are network namespaces.
source "$(dirname "${BASH_SOURCE[0]}")/../start/start.bash"
isolate
export ALL_TO_ALL=$build/tests/namespaces/all-to-all SCALE=$build/libexec/weft/weft-scale
# For 64 ranks on two busy cores.
export WEFT_TIMEOUT=120
patience=240
unset WEFT_ROUTE WEFT_NETWORK

need_network() {
    local answer
    answer=$("$ALL_TO_ALL" 0 0)
    [[ $answer != skip* ]] || skip "${answer#*: }"
}

# lay_out HOSTS PREFIX: on one network, called lan.
lay_out() {
    hosts=$1 address=${2}1:7000
    [[ $2 != *:* ]] || address=[${2}1]:7000
    make_hosts "$hosts"
    # shellcheck disable=SC2046
    network lan "$2" $(seq 0 $((hosts - 1)))
}

# launch RANKS COMMAND...: that many on each host. Each launcher's name is its host's number.
launch() {
    local host
    for ((host = 0; host < hosts; host++)); do
        spawn_on "$host" "$host" "$WEFT" run --hosts "$hosts" --host "$host" --address "$address" \
            --gpus none -n "$@"
    done
}

expect_all() {
    local host
    for ((host = 0; host < hosts; host++)); do eventually test -s "$host.status"; done
    # Whichever rank failed first says the most.
    [[ $1 != 0 ]] || ! grep -h -m 2 '^not ok' ./[0-9]*.out || fail
    for ((host = 0; host < hosts; host++)); do expect_end "$host" "$@"; done
}
