"""Bystanders on a test's own network.

network.py call COUNT IP:PORT...   calls each COUNT times and stays, silent or talking nonsense
network.py record FILE             writes every packet of this namespace to FILE, in hex

Each writes the file ready.MODE once it is under way, and ends when the file `stop` exists.
"""

import os
import random
import socket
import sys
import time


def going():
    return not os.path.exists("stop") and os.path.exists(f"ready.{sys.argv[1]}")


def announce():
    with open(f"ready.{sys.argv[1]}", "w") as file:
        file.write("yes\n")


def call(count, places):
    callers = []
    for turn in range(count):
        for place in places:
            ip, port = place.rsplit(":", 1)
            caller = socket.create_connection((ip, int(port)), 20)
            # Nothing; part of a challenge; a frame with a wrong tag; one that claims to be huge.
            frame = random.randbytes(24) + (8).to_bytes(8, "little") + bytes(8)
            caller.sendall([b"", b"GET /", frame, b"\xff" * 4000][turn % 4])
            callers.append(caller)
    announce()
    while going():
        time.sleep(0.02)
    for caller in callers:
        try:
            heard = len(caller.recv(4096, socket.MSG_DONTWAIT))
        except OSError:
            heard = 0
        if heard > 16:
            sys.exit(f"a stranger got {heard} bytes, which is more than a challenge")


def record(name):
    tap = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(3))
    tap.settimeout(0.05)
    announce()
    with open(name, "w") as file:
        while True:
            try:
                print(tap.recv(1 << 17).hex(), file=file)
            except TimeoutError:
                if not going():
                    return


if sys.argv[1] == "call":
    call(int(sys.argv[2]), sys.argv[3:])
else:
    record(sys.argv[2])
