# Completion of `weft` for fish. The command itself says what fits.
function __weft_complete
    set -l words (commandline -opc)
    set -l current (commandline -ct)
    set -l weft (string replace -r '^~/' "$HOME/" -- $words[1])
    set -e words[1]
    type -q $weft; or return
    set -l answer ($weft --complete $words "$current" 2>/dev/null)
    switch "$answer[1]"
        case words
            set -e answer[1]
            string join \n -- $answer
        case files
            # Fish completes files for a command that it does not know.
            complete -C "__weft_file $current"
        case 'program *'
            set -l line (string escape -- $words) "$current"
            set -l from (string replace 'program ' - $answer[1])
            complete -C "$line[$from..-1]"
    end
end

complete -c weft -f -a '(__weft_complete)'
