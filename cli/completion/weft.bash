# Completion of `weft` for bash. The command itself says what fits.
_weft() {
    local line=${COMP_LINE:0:COMP_POINT} words=() starts=() answer i piece

    # Bash also splits at = and :, and the command needs its arguments whole.
    for ((i = 0; i <= COMP_CWORD; i++)); do
        if ((i == 0)) || [[ $line == [[:space:]]* ]]; then
            words+=("")
            starts+=("$i")
            line=${line#"${line%%[![:space:]]*}"}
        fi
        piece=${COMP_WORDS[i]-}
        ((i < COMP_CWORD)) || piece=$line
        words[-1]+=$piece
        line=${line:${#piece}}
    done

    mapfile -t answer < <("${1/#\~/$HOME}" --complete "${words[@]:1}" 2>/dev/null)
    COMPREPLY=()
    case ${answer[0]-} in
    words)
        for piece in "${answer[@]:1}"; do
            piece=${piece%%$'\t'*}
            COMPREPLY+=("${piece#"${words[-1]%"$2"}"}")
        done
        ;;
    files) compopt -o default ;;
    program*)
        i=${answer[0]#program }
        if declare -F _command_offset >/dev/null; then
            _command_offset "${starts[-i]}"
        elif ((i == 1)); then
            compopt -o filenames
            mapfile -t COMPREPLY < <(compgen -c -- "$2")
        else
            compopt -o default
        fi
        ;;
    esac
}

complete -F _weft weft
