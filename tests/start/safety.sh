#!/bin/bash
# The secret, and callers that lack it.
source "$(dirname "$0")/start.bash"
isolate

launch() { spawn_on "$1" "$1" "$WEFT" run --hosts 2 --address 10.1.0.1:7000 -n 1 "${@:2}"; }

test_several_hosts_need_a_secret() {
    unset WEFT_SECRET
    export HOME=$PWD
    lan 2
    launch 0 true
    expect_end 0 1 'needs a secret: .*WEFT_SECRET'
    for rank in 0 1; do torch "$rank" "$rank" "$MEMBER" join; done
    expect_all 3 'torchrun brings no secret, .*WEFT_SECRET'
    WEFT_SECRET=hunter2 launch 0 true
    expect_end 0 1 'WEFT_SECRET must hold a random text of 16 to'
    ! grep hunter2 0.out || fail "the message shows it"
}

test_the_secret_in_a_file() {
    lan 2
    echo "$WEFT_SECRET" >.weft-secret
    chmod 640 .weft-secret
    WEFT_SECRET='' HOME=$PWD launch 0 true
    expect_end 0 1 'weft-secret is open to other users'
    chmod 600 .weft-secret
    WEFT_SECRET='' HOME=$PWD launch 0 "$MEMBER" join
    launch 1 "$MEMBER" join
    expect_all 0
}

test_another_secret_is_turned_away() {
    lan 2
    launch 0 "$MEMBER" join
    eventually listens 0
    WEFT_SECRET=${WEFT_SECRET}2 WEFT_TIMEOUT=2 launch 1 "$MEMBER" join
    expect_end 1 1 '10.1.0.1:7000 hangs up on this host; all must have the same secret'
    launch 1 "$MEMBER" join
    expect_all 0 '^./2 on .$'
}

# crowd NAME HOST: 200 strangers at each of its ports. They stay until the file `stop` exists.
crowd() {
    rm -f ready.call
    # shellcheck disable=SC2046
    spawn_on 2 "$1" python3 "$here/network.py" call 200 $(on "$2" ss -Hltn | awk '{ print $4 }')
    await ready.call
}

has_listeners() { (($(listeners_on "$1") == $2)); }

# At the muster, at the meeting, ahead of a rank that calls another, and while the team runs. There
# are fewer descriptors than strangers.
test_strangers_disturb_nothing() {
    need python3
    lan 3
    local rank='[ "$WEFT_RANK" != 1 ] || await go; exec prlimit --nofile=60 "$@"' name
    local job=(sh -c "$rank" sh "$MEMBER" join touch=joined meet)
    spawn_on 0 0 prlimit --nofile=180 "$WEFT" run --hosts 2 --address 10.1.0.1:7000 -n 2 "${job[@]}"
    eventually listens 0
    crowd at_muster 0
    launch 1 "${job[@]}"
    eventually has_listeners 0 2
    crowd at_meeting 0
    eventually listens 1
    crowd ahead 1
    echo >go
    await joined
    crowd at_team 0
    echo >stop
    for name in 0 1 at_muster at_meeting ahead at_team; do expect_end "$name" 0; done
}

# expect_unheard COMMAND...: it starts a job that leaves the file `secrets`, and waits for its end.
expect_unheard() {
    need python3
    lan 2
    spawn_on switch recorder python3 "$here/network.py" record packets
    await ready.record
    SECRETS=$PWD/secrets "$@"
    echo >stop
    expect_end recorder 0
    hex() { printf %s "$1" | od -An -v -tx1 | tr -d ' \n'; }
    grep -q "$(hex team_all_gather)" packets || fail "the recorder missed the job"
    (($(sort -u secrets | wc -l) >= 2)) || fail "the job showed no secrets"
    hex "$WEFT_SECRET" >>secrets
    ! grep -qFf secrets packets || fail "a secret crossed the network"
}

by_weft_run() {
    for host in 0 1; do launch "$host" "$MEMBER" join; done
    expect_all 0
}

by_torchrun() {
    for rank in 0 1; do torch "$rank" "$rank" "$MEMBER" join; done
    expect_all 0
}

by_mpirun() {
    mpirun_across -n 3 "$MEMBER" join
    expect_end mpirun 0
}

test_weft_run_sends_no_secret() { expect_unheard by_weft_run; }

test_torchrun_sends_no_secret() { expect_unheard by_torchrun; }

test_mpirun_sends_no_secret() {
    need_mpi
    expect_unheard by_mpirun
}

has_meeting() { on 0 ss -Hlx | (($(grep -c @weft-) >= $1)); }

# While rank 0 waits in the meeting, and once the team has formed.
test_one_host_listens_on_no_port() {
    lan 1
    each=2
    torch 0 0 "$MEMBER" join touch=joined meet
    spawn_on 0 run "$WEFT" run -n 2 --hosts 1 --address 10.1.0.1:7000 \
        sh -c '[ "$WEFT_RANK" = 0 ] || await go; exec "$MEMBER" join touch=joined.run meet'
    eventually has_meeting 3
    expect_equal "$(listeners_on 0)" 0
    echo >go
    torch 0 1 "$MEMBER" join meet
    await joined joined.run
    expect_equal "$(listeners_on 0)" 0
    echo >stop
    expect_all 0
    expect_end run 0
}

run_tests
