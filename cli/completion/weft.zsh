#compdef weft
# Completion of `weft` for zsh. The command itself says what fits.

_weft() {
    local -a answer
    answer=("${(@f)$(${~${(Q)words[1]}} --complete "${(@Q)words[2,CURRENT-1]}" "$PREFIX" 2>/dev/null)}")
    case $answer[1] in
    words)
        shift answer
        answer=("${(@)answer/$'\t'/:}")
        _describe 'argument' answer
        ;;
    files)
        compset -P '--[a-z-]##='
        _files
        ;;
    program*)
        local skipped=$((CURRENT - ${answer[1]#program }))
        shift $skipped words
        ((CURRENT -= skipped))
        _normal
        ;;
    esac
}

# It is either loaded from fpath for its first use, or sourced.
if [[ $funcstack[1] == _weft ]]; then
    _weft "$@"
else
    compdef _weft weft
fi
