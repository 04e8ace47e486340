"""Runs a command on a terminal of its own.

terminal.py show COLUMNS COMMAND...   prints all that it writes there, and exits as it does
terminal.py render                    what a terminal shows after reading standard input
terminal.py type SHELL...             types each line of standard input, and waits for DONE
"""

import fcntl
import os
import pty
import re
import select
import struct
import sys
import termios


def start(columns, command):
    child, terminal = pty.fork()
    if not child:
        fcntl.ioctl(0, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
        os.execvp(command[0], command)
    return child, terminal


def read(terminal):
    try:
        return os.read(terminal, 65536) if select.select([terminal], [], [], 60)[0] else b""
    except OSError:
        return b""


def show(columns, *command):
    child, terminal = start(int(columns), command)
    while data := read(terminal):
        sys.stdout.buffer.write(data)
    sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))


def render():
    line, column = "", 0
    for part in re.findall(r"\033\[K|.", sys.stdin.buffer.read().decode(), re.DOTALL):
        if part == "\n":
            print(line)
            line, column = "", 0
        elif part == "\r":
            column = 0
        elif part == "\033[K":
            line = line[:column]
        else:
            line, column = line[:column] + part + line[column + 1 :], column + 1
    print(line, end="")


def type_lines(*shell):
    _, terminal = start(200, shell)
    # Keys that come before the line editor has started would not reach it.
    for keys, answer in [("", b"READY"), *((line.rstrip("\n"), b"DONE") for line in sys.stdin)]:
        os.write(terminal, keys.encode())
        seen = b""
        while answer not in seen:
            data = read(terminal)
            if not data:
                sys.exit(f"no {answer} after {keys!r}: {seen!r}")
            seen += data


{"show": show, "render": render, "type": type_lines}[sys.argv[1]](*sys.argv[2:])
