#!/bin/bash
# Presses Tab in real shells, and compares the command line that results.
source "$(dirname "$0")/harness.bash"
scripts=$here/../../cli/completion
export PATH=$build/bin:$PATH TERM=xterm
patience=60
library=/usr/share/bash-completion/bash_completion

# What is typed, and what it becomes.
cases='weft be|weft bench
weft --v|weft --version
weft help do|weft help doctor
weft completion z|weft completion zsh
weft doctor --ti|weft doctor --timeout
weft check --seeds 3 --l|weft check --seeds 3 --limit
weft bench put all_g|weft bench put all_gather
weft bench --route p|weft bench --route proxy
weft bench --route=p|weft bench --route=proxy
weft bench --op put,fe|weft bench --op put,fetch
weft bench all_reduce -d b|weft bench all_reduce -d bf16
weft bench --svg cur|weft bench --svg curves.svg
weft bench --depth cur|weft bench --depth cur
weft run -n 2 --gpus n|weft run -n 2 --gpus none
weft run --address a:1 --k|weft run --address a:1 --keep-going
weft run -n 2 ./sol|weft run -n 2 ./solver
weft run -n2 --address a:1 -- weft-test-p|weft run -n2 --address a:1 -- weft-test-program
weft check -n 2 ./solver cur|weft check -n 2 ./solver curves.svg
weft run -n 2 ./solver --keep|weft run -n 2 ./solver --keep'
nested='weft run -n 2 weft bench lat|weft run -n 2 weft bench latency'

prepare() {
    command -v "$1" >/dev/null || skip "there is no $1"
    mkdir programs
    touch curves.svg solver programs/weft-test-program
    chmod +x solver programs/*
    export HOME=$PWD XDG_CONFIG_HOME=$PWD/.config XDG_DATA_HOME=$PWD/.data PATH=$PWD/programs:$PATH
}

# expect_completions CASES SHELL...: its Ctrl-T must add the line to .lines, clear it and say DONE.
expect_completions() {
    awk -F'|' '{ print $1 "\t\024" }' <<<"$1" | bounded python3 "$here/terminal.py" type "${@:2}" ||
        fail "$2 is stuck"
    diff <(cut -d'|' -f2 <<<"$1") <(sed 's/ $//' .lines) || fail "$2 completes otherwise"
}

# in_bash CASES FIRST_LINE
in_bash() {
    cat >.bashrc <<END
$2
PS1=READY
note() { echo "\$READLINE_LINE" >>.lines; READLINE_LINE=; echo DONE; }
bind -x '"\C-t": note'
END
    expect_completions "$1" bash --rcfile .bashrc -i
}

test_bash() {
    prepare bash
    in_bash "$cases" 'complete -r; unset -f _command_offset; source <(weft completion bash)'
}

test_bash_with_its_library() {
    prepare bash
    [[ -e $library ]] || skip 'there is no bash-completion'
    install -D "$scripts/weft.bash" .data/bash-completion/completions/weft
    in_bash "$cases"$'\n'"$nested" "source $library"
}

# in_zsh FIRST_LINE
in_zsh() {
    cat >.zshrc <<END
autoload -U compinit
$1
PS1=READY
note() { print -r -- "\$BUFFER" >>.lines; BUFFER=; print DONE; }
zle -N note
bindkey '^T' note
END
    ZDOTDIR=$PWD expect_completions "$cases"$'\n'"$nested" zsh -d -i
}

test_zsh() {
    prepare zsh
    in_zsh 'compinit -uD; source <(weft completion zsh)'
}

test_zsh_from_its_path() {
    prepare zsh
    install -D "$scripts/weft.zsh" .functions/_weft
    in_zsh 'fpath+=(~/.functions); compinit -uD'
}

test_fish() {
    prepare fish
    # Without this folder, fish starts to read all man pages in the background.
    mkdir -p .data/fish/generated_completions
    expect_completions "$cases"$'\n'"$nested" fish -i -C 'weft completion fish | source
        set -g fish_autosuggestion_enabled 0
        function fish_prompt; echo READY; end
        function note; commandline >>.lines; commandline ""; echo DONE; end
        bind \ct note'
}

test_candidates() {
    weft --complete bench put --group ''
    expect_lines out words thread warp block
    weft --complete bench all_to_all all_
    expect_equal "$(cut -f1 out | xargs)" 'words all_reduce all_gather all_to_all_v'
    weft --complete doctor --json ''
    expect_equal "$(cut -f1 out | xargs)" 'words --test --timeout --help -h --version -V'
    weft --complete run --nonsense -n 2 -- prog ''
    expect_lines out 'program 2'
}

run_tests
