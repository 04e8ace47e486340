"""What can be checked of shell commands without running them."""

import re
import shlex

import names

# Commands that reach other hosts, change this one, or take minutes. They are never run.
NOT_HERE = re.compile(
    r"""--host|mpirun.*\ -(H|host)|--address|--nnodes|--rdzv|WEFT_ADDRESS|MASTER_ADDR|://|\b\d+(\.\d+){3}\b
    |(?<![\w/.-])(ssh|scp|srun|sbatch|sudo|su|apt|apt-get|dpkg|curl|wget|git|pip3?|docker|gdb)(?!\S)
    |(?<![\w/.-])make(?!\S)(?!\ install\ PREFIX=~/weft\s*$)
    |tests/(run|deps|lint)|bench/peers/|\.ci/run""",
    re.VERBOSE,
)


def lines(code):
    return code.replace("\\\n", " ").splitlines()


def words_of(line):
    lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    return list(lexer)


def commands(line):
    """The line's simple commands, each as its words."""
    command = []
    for word in [*words_of(line), ";"]:
        if word and not word.strip("();<>|&"):
            yield command
            command = []
        else:
            command.append(word)


def is_weft(word):
    return word == "weft" or word.endswith("bin/weft")


def unknown_options(words, usage):
    """`words` follow `weft`, and `usage` gives the help of a subcommand."""
    subcommand = "" if words[0].startswith("-") else words[0]
    text = usage(subcommand)
    if text is None:
        yield f"there is no weft {subcommand}"
        return
    for word in words[bool(subcommand) :]:
        starts_program = word in ("--", "weft") or word.startswith(("./", "build/", "python"))
        if starts_program and subcommand in ("run", "check"):
            return
        option = re.match(r"--?[A-Za-z][\w-]*", word)
        if option and not re.search(rf"(?<![\w-]){option[0]}(?![\w-])", text):
            yield f"weft {subcommand} has no option {option[0]}"


def faults(code, usage):
    yield from names.missing_names(code)
    for line in lines(code):
        try:
            found = list(commands(line))
        except ValueError:
            # A quotation of several lines, which bash has checked.
            continue
        for words in found:
            yield from names.missing_paths(" ".join(words))
            if words[:1] == ["make"]:
                yield from names.missing_targets(words[1:])
            for index, word in enumerate(words[:-1]):
                # Not the package of that name, as in `pkg-config weft --libs`.
                if is_weft(word) and not {"pkg-config", "install", "remove"} & {*words[:index]}:
                    yield from unknown_options(words[index + 1 :], usage)
