# Samples of Weft and its peers by key, and their verdicts. It follows common.bash.
# shellcheck disable=SC2034,SC2154

# A side is a file of lines, each with a key and microseconds, or `with` and the peer's name.
# $note says why some of a row's figures are missing.
begin() {
    rm -f "$work"/*.side
    note=$1
}

# sample SIDE COMMAND...: adds a run's lines to the side, or shows why there are none.
sample() {
    if "${@:2}" >"$work/out" 2>"$work/err" </dev/null; then
        cat "$work/out" >>"$work/$1.side"
        return
    fi
    head -n 20 "$work/err" "$work/out" | grep -v '^==>\|^$' >&2
    return 1
}

# give_up SIDE NOTE: drops the side's figures, and fails.
give_up() {
    note=$2 failed=1
    rm -f "$work/$1.side"
    return 1
}

# must_sample SIDE COMMAND...
must_sample() { sample "$@" || give_up "$1" "a run of $1 failed"; }

# sample_turns SIDE COMMAND...: as many runs as --repeats says, unless $note has a reason against.
sample_turns() {
    local turn
    for ((turn = 0; turn < repeats; turn++)); do
        [[ ! $note ]] && must_sample "$@" || return
    done
}

# with_retries COMMAND...: the output of the first run that succeeds. Open MPI 4.1's OpenSHMEM now and
# then crashes as it starts.
with_retries() {
    local try
    for try in 1 2 3 4; do
        "$@" >"$work/try" && cat "$work/try" && return
        echo "try $try of OpenSHMEM has failed" >&2
    done
    return 1
}

# spread SIDE KEY: the median, the least and the most; or nothing.
spread() {
    awk -v key="$2" '$1 == key { print $2 }' "$work/$1.side" 2>/dev/null | sort -g |
        awk '{ v[NR] = $1 } END { if (NR) print v[int(NR / 2) + 1], v[1], v[NR] }'
}

# figure SIDE KEY: the same as one word, which sorts as the median.
figure() { spread "$@" | tr ' ' :; }

# best SIDE KEY CASE...: the least figure of the keys KEY/CASE, and its case.
best() {
    local each
    for each in "${@:3}"; do echo "$(figure "$1" "$2/$each") $each"; done | grep -v '^ ' | sort -g | sed -n 1p
}

peer_name() { grep -sm1 '^with ' "$work/$1.side"; }

line='%-40s %9s %9s %7s %18s  %s\n'

# judge TITLE OURS THEIRS RELATION TARGET [REMARK]: >= is for speed over the peer's; < and <=, time;
# and +, the microseconds that it may add. The line ends with half the range of each side's turns.
judge() {
    awk -v line="$line" -v title="$1" -v ours="$2" -v theirs="$3" -v relation="$4" -v target="$5" \
        -v remark="${6-}" -v note="${note:-there is no figure}" '
        function shown(x) { return x == "" ? "-" : sprintf(x < 1000 ? "%.4g" : "%.0f", x) }
        function half(x) { return sprintf("+-%.0f%%", 50 * (x[3] - x[2]) / x[1]) }
        BEGIN {
            split(ours, a, ":"); split(theirs, b, ":")
            ours = a[1]; theirs = b[1]
            if (ours != "" && theirs != "") ratio = relation == ">=" ? theirs / ours : ours / theirs
            met = relation == "<" ? ratio < target : relation == "<=" ? ratio <= target : ratio >= target
            if (relation == "+") met = ours - theirs < target
            printf line, title, shown(ours), shown(theirs), shown(ratio),
                relation " " target (relation == ">=" ? "x as fast" : relation == "+" ? " us" : "x the time"),
                ratio == "" ? note : (met ? "met" : "MISSED") (remark != "" ? ", " remark : "") \
                    (a[2] != a[3] || b[2] != b[3] ? "; " half(a) " and " half(b) : "")
        }'
}

# on_two_cores COMMAND...: the first two that this process may use.
on_two_cores() (
    cores=$(python3 -c 'import os; print(*sorted(os.sched_getaffinity(0))[:2], sep=",")') &&
        taskset -pc "$cores" "$BASHPID" >/dev/null && "$@"
)

size_name() {
    if (($1 < 1024)); then echo "$1 B"; elif (($1 < 1048576)); then echo "$(($1 >> 10)) KiB"; else echo "$(($1 >> 20)) MiB"; fi
}

commas() { local IFS=, && echo "$*"; }

# bench_json RANKS ROUTE ARGS...: the rows of `weft bench`, which must take that route.
bench_json() {
    local ranks=$1 route=$2 gpus=none
    shift 2
    [[ " $* " != *" --gpu "* ]] || gpus=0
    WEFT_NETWORK=tcp:lo timeout 300 "$weft" run -n "$ranks" --gpus "$gpus" \
        "$weft" bench --json --route "$route" "$@" >"$work/json" &&
        grep -q "\"route\": \"$route\"" "$work/json" && cat "$work/json"
}

# bench RANKS ROUTE ARGS...: its times, keyed as BYTES/NAME.
bench() {
    bench_json "$@" | tr -d '{}",:' | awk '{
        for (i = 1; i < NF; i += 2)
            if ($i == "bytes") bytes = $(i + 1)
            else if (sub(/_us$/, "", $i)) print bytes "/" $i, $(i + 1)
    }'
}
