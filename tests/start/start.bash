# Shared by the tests of starting jobs. A script whose tests need hosts calls `isolate` first.
source "$(dirname "${BASH_SOURCE[0]}")/../cli/harness.bash"
PATH=$here/../cli/bin:$PATH:/usr/sbin:/sbin
export MEMBER=$build/tests/start/member WEFT_SECRET=only-for-the-tests-of-starting WEFT_TIMEOUT=20
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_rmaps_base_oversubscribe=1
unset RANK WORLD_SIZE LOCAL_WORLD_SIZE WEFT_ADDRESS "${!SLURM_@}" "${!PMI@}"
patience=60

# Starts the script again as root of namespaces of its own, with no network but loopback.
isolate() {
    local apart=(unshare -Urnm)
    ((EUID != 0)) || apart=(unshare -nm)
    if [[ ${ISOLATED-} ]]; then
        ip link set lo up
    elif "${apart[@]}" sh -c 'ip link add type veth && ip link add type bridge &&
        mount --bind /dev/null /etc/hosts' 2>/dev/null; then
        ISOLATED=yes exec "${apart[@]}" bash "$0" "$build"
    else
        echo "skip ${0##*/}: there is no ip, or this user may not make network namespaces"
        exit 0
    fi
}

# on HOST COMMAND...
on() { nsenter -t "$(<"host$1")" -n -m -u "--wd=$PWD" "${@:2}"; }

# make_hosts N: hosts 0 to N - 1, called node0 and so on, and one more that is the switch. They last
# until the test ends. Each has the file names$I as its /etc/hosts.
make_hosts() {
    local host test=$BASHPID
    for host in switch $(seq 0 $(($1 - 1))); do
        echo 127.0.0.1 localhost >"names$host"
        unshare -nmu sh -c 'hostname "node$1" && mount --bind "names$1" /etc/hosts &&
            ip link set lo up && echo $$ >"host$1" && exec tail --pid="$2" -s 0.2 -f /dev/null' \
            sh "$host" "$test" >/dev/null &
        disown
    done
    for host in switch $(seq 0 $(($1 - 1))); do await "host$host"; done
}

# network NAME PREFIX HOST...: joins the hosts. Host I gets the address PREFIX followed by I + 1.
network() {
    local host length=/24 options=()
    [[ $2 != *:* ]] || length=/64 options=(nodad)
    on switch ip link add name "$1" up type bridge
    for host in "${@:3}"; do
        on switch ip link add name "$1$host" up master "$1" type veth peer name "$1" \
            netns "$(<"host$host")"
        on "$host" ip address add "$2$((host + 1))$length" dev "$1" "${options[@]}"
        on "$host" ip link set "$1" up
    done
    for host in "${@:3}"; do eventually is_up "$host" "$1"; done
}

is_up() { [[ $(on "$1" ip link show "$2") == *"state UP"* ]]; }

# spawn NAME COMMAND...: in the background. Leaves NAME.pid, NAME.out and, at its end, NAME.status.
spawn() {
    rm -f "$1.status" "$1.pid"
    {
        "${enter[@]}" timeout -s KILL "$patience" sh -c 'echo $$ >"$0.pid"; exec "$@"' "$@" \
            >"$1.out" 2>&1
        echo $? >"$1.status"
    } 2>/dev/null &
}
enter=()

# spawn_on HOST NAME COMMAND...
spawn_on() {
    local enter=(on "$1")
    spawn "${@:2}"
}

# expect_end NAME STATUS [PATTERN]
expect_end() {
    eventually test -s "$1.status"
    [[ $(<"$1.status") == "$2" ]] ||
        fail "$1 ended with $(<"$1.status"), not $2: $(head -c 400 "$1.out")"
    (($# < 3)) || expect_match "$1.out" "$3"
}

# expect_all STATUS [PATTERN]: of those spawned with the names 0, 1 and so on, $each for a host.
expect_all() {
    local name
    for ((name = 0; name < hosts * each; name++)); do expect_end "$name" "$@"; done
}

# expect_output LINE...: of all that were spawned.
expect_output() {
    cat ./*.out >all
    expect_lines all "$@"
}

need() { command -v "$1" >/dev/null || skip "there is no $1; run make deps"; }

# The number of TCP sockets that listen on a host.
listeners_on() { on "$1" ss -Hltn | wc -l; }
listens() { (($(listeners_on "$1") > 0)); }

# lan N: that many hosts, at 10.1.0.1 and on.
lan() {
    hosts=$1
    make_hosts "$1"
    # shellcheck disable=SC2046
    network lan 10.1.0. $(seq 0 $(($1 - 1)))
}

# torch HOST RANK COMMAND...: with the variables that torchrun sets, for $hosts hosts of $each.
torch() {
    spawn_on "$1" "$2" env "RANK=$2" "WORLD_SIZE=$((hosts * each))" "LOCAL_WORLD_SIZE=$each" \
        "MASTER_ADDR=$master" MASTER_PORT=29500 TORCHELASTIC_RUN_ID=none "${@:3}"
}
hosts=1 each=1 master=10.1.0.1

need_mpi() {
    need mpirun
    export TMPDIR=$PWD
    export TSAN_OPTIONS=ignore_noninstrumented_modules=1:${TSAN_OPTIONS-}
}

# mpirun_across ARGS...: on host 0, with two slots on each host. A script takes ssh's place.
mpirun_across() {
    local host list=
    printf '#!/bin/sh\nhost=${1#node}\nshift\nexec nsenter -t "$(cat "%s/host$host")" -n -m -u sh -c "$*"\n' \
        "$PWD" >enter
    chmod +x enter
    for ((host = 0; host < hosts; host++)); do list+=,node$host:2; done
    spawn_on 0 mpirun mpirun --mca plm_rsh_agent "$PWD/enter" --mca oob_tcp_if_include lan \
        --mca plm_rsh_no_tree_spawn 1 --mca rtc ^hwloc --bind-to none --host "${list#,}" "$@"
}
