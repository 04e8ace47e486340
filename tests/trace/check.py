#!/usr/bin/env python3
"""Reads a trace strictly.

check.py FILE.json   checks its form, as Perfetto's importer needs it
check.py CASE        runs that case's checks on the traces in this folder, and removes it
"""

import collections
import decimal
import json
import os
import re
import shutil
import sys
import traceback

# As in work.h, jobs.c and failures.c.
ROUNDS, BURST, STAMPS, NEVER_SLOT, FLOOD, TEAMS = 12, 4, 8, 9, 40000, 140
NASTY = '"\\\n\x01\x7f\u00e9\u20ac\U0001f9f5' + "\ufffd" * 12
BOOK = 16384
FIELDS = {"M": {"args"}, "i": {"s", "args"}, "s": {"id"}, "f": {"id", "bp"}, "X": {"dur", "args"}}


def unique(pairs):
    made = dict(pairs)
    assert len(made) == len(pairs), pairs
    return made


def nanoseconds(micros):
    assert micros >= 0 and micros * 1000 == int(micros * 1000), micros
    return int(micros * 1000)


def integer(text):
    assert abs(int(text)) < 2**53, text
    return int(text)


def refuse(text):
    raise ValueError(text)


class Call:
    """A slice. Its arguments are attributes, and None if it lacks them."""

    def __init__(self, event, team, rank, track):
        self.__dict__.update(event["args"])
        self.name, self.team, self.rank, self.track = event["name"], team, rank, track
        self.begin, self.end = event["begin"], event["end"]
        self.source = None

    def __getattr__(self, name):
        return None

    def __repr__(self):
        return repr({key: value for key, value in vars(self).items() if key != "source"})


class Trace:
    def __init__(self, path="0.json"):
        with open(path, encoding="utf-8", errors="strict") as file:
            whole = json.load(
                file,
                object_pairs_hook=unique,
                parse_float=decimal.Decimal,
                parse_int=integer,
                parse_constant=refuse,
            )
        assert list(whole) == ["traceEvents", "otherData"]
        self.summary = whole["otherData"]
        self.names, self.tracks, self.notes = {}, {}, collections.defaultdict(dict)
        self.calls, self.marks = [], {}
        by_phase = collections.defaultdict(list)
        for event in whole["traceEvents"]:
            common = {"ph", "cat", "name", "pid", "tid", "ts"}
            assert common <= set(event) <= common | FIELDS[event["ph"]], event
            event["begin"] = nanoseconds(event["ts"])
            by_phase[event["ph"]].append(event)
        self.read_names(by_phase["M"])
        for event in by_phase["i"]:
            self.notes[self.rank_of(event)][event["name"]] = event["args"]
        assert self.notes[min(self.notes)]["summary"] == self.summary
        self.read_slices(by_phase["X"])
        self.read_arrows(by_phase["s"], by_phase["f"])

    def read_names(self, events):
        for event in events:
            if event["name"] == "process_name":
                assert event["pid"] not in self.names
                self.names[event["pid"]] = event["args"]["name"]
            elif event["name"] == "thread_name":
                assert event["tid"] not in self.tracks
                self.tracks[event["tid"]] = (event["pid"], event["args"]["name"])

    def rank_of(self, event):
        assert self.tracks[event["tid"]][0] == event["pid"], event
        found = re.match(r"team (\d+) (?:rank|PE) (\d+) ", self.names[event["pid"]])
        return int(found[1]), int(found[2])

    def read_slices(self, events):
        """A track's calls follow one another, and only marks lie within them."""
        last = {}
        for event in events:
            event["end"] = event["begin"] + nanoseconds(event["dur"])
        for event in sorted(events, key=lambda event: (event["begin"], -event["end"])):
            before = last.get(event["tid"])
            if "args" in event:
                assert not before or before.end < event["begin"] < event["end"], event
                last[event["tid"]] = Call(event, *self.rank_of(event), self.tracks[event["tid"]][1])
                self.calls.append(last[event["tid"]])
            else:
                assert before.begin < event["begin"] < event["end"] <= before.end, event
                assert (event["tid"], event["begin"]) not in self.marks, event
                self.marks[event["tid"], event["begin"]] = (event["name"], before)

    def read_arrows(self, starts, ends):
        starts = unique([(event["id"], event) for event in starts])
        for end in ends:
            start = starts.pop(end["id"])
            assert (start["cat"], start["name"], "e") == (end["cat"], end["name"], end["bp"])
            assert start["begin"] < end["begin"], (start, end)
            sent, source = self.marks[start["tid"], start["begin"]]
            woken, wait = self.marks[end["tid"], end["begin"]]
            assert (sent, woken, wait.source) == ("sent", "woken", None), wait
            assert wait.status == "ok" and wait.team == source.team, (source, wait)
            wait.source = source
        assert not starts

    def find(self, **wanted):
        return [c for c in self.calls if all(getattr(c, key) == wanted[key] for key in wanted)]

    def one(self, **wanted):
        found = self.find(**wanted)
        assert len(found) == 1, (wanted, found[:3])
        return found[0]

    def fates(self, team=0):
        fates = ("left", "died", "exited without leaving", "still running")
        ranks = sorted(key for key in self.notes if key[0] == team)
        return [fate for key in ranks for fate in fates if fate in self.notes[key]]


def line_of(text):
    with open(os.path.join(os.path.dirname(__file__), "work.h"), encoding="utf-8") as file:
        return next(f"work.h:{number}" for number, line in enumerate(file, 1) if text in line)


def check_rank(trace, team, rank, size):
    """The waits of pass_rounds: each has its arrow, from the call with its round's bytes."""
    prev = (rank - 1) % size

    def waits(count, **wanted):
        found = trace.find(team=team, rank=rank, status="ok", **wanted)
        assert len(found) == count, (wanted, rank, len(found))
        for number, wait in enumerate(found, 1):
            assert wait.source and wait.track.startswith("channel 0 (set 1"), wait
            yield number, wait, wait.source

    lines = line_of("weft_wait_more(g, ch, prev"), line_of("(round - 1) * BURST")
    for n, wait, put in waits(ROUNDS * BURST, name="wait", slot=3):
        assert (wait.peer, wait.wanted, wait.compare) == (prev, n, ">=") and wait.seen >= n, wait
        assert (put.name, put.rank, put.peer) == ("put", prev, rank), put
        assert (put.bytes, put.slot, put.adds) == (n, 3, 1), (put, wait)
        assert wait.line.endswith(lines[0]) and put.line.endswith(lines[1]), (put, wait)
    for n, wait, put in waits(ROUNDS, name="wait_word"):
        assert (wait.wanted, wait.seen, put.rank, put.bytes, put.sets) == (n, n, prev, n, n), put
        assert wait.offset == put.signal_offset == 2048, put
    for n, wait, put in waits(ROUNDS, name="wait_counter"):
        assert (wait.slot, put.rank, put.counter, put.bytes) == (1, rank, 1, n), put
    for n, wait, put in waits(ROUNDS, name="packet_wait"):
        assert (wait.epoch, wait.bytes, put.rank, put.epoch) == (n, 40, prev, n), put
    notifies = trace.find(team=team, name="multicast_notify")
    for n, wait, notify in waits(ROUNDS, name="wait", slot=4):
        assert (wait.peer, notify.peer) == ("any", "all"), wait
        assert notify in notifies[(n - 1) * size : n * size], (notify, wait)


def check_rounds(trace, size, team=0):
    for rank in range(size):
        check_rank(trace, team, rank, size)
    for epoch in range(1, ROUNDS + 1):
        barriers = trace.find(team=team, name="barrier", epoch=epoch, slot=2)
        last = [barrier for barrier in barriers if not barrier.source]
        assert len(barriers) == size and len(last) == 1, barriers
        assert all(barrier.source in (None, last[0]) for barrier in barriers), barriers
    assert trace.summary["events_dropped"] == trace.summary["ranks_missing"] == 0, trace.summary


def check_clocks(trace, clocks):
    """Stamps hold the true time. The promptest of each clock's must agree on when the trace began.
    The skews are thousands of seconds, and the margin is for a loaded machine."""
    zeros = collections.defaultdict(list)
    for call in trace.calls:
        if call.track.startswith("channel 1 (set 1") and call.sets:
            zeros[call.rank, call.block].append(int(call.sets) - call.begin)
    assert len(zeros) == clocks and all(len(each) == STAMPS for each in zeros.values()), zeros
    best = [max(each) for each in zeros.values()]
    error = trace.summary["clock_error_ns"]
    assert max(best) - min(best) <= 3 * error + 200_000 and error < 10**9, (best, error)


def only(*files):
    assert sorted(os.listdir()) == list(files), os.listdir()
    return Trace(files[0]) if files else None


def case_nothing():
    only()


def case_direct():
    trace = only("0.json")
    check_rounds(trace, 4)
    assert trace.fates() == ["left"] * 4 and trace.summary["waits_lengthened"] == 0
    assert all(put.route == "direct" for put in trace.find(name="put"))
    assert {call.track for call in trace.calls} == {"channel 0 (set 1)"}


def case_proxy():
    trace = only("0.json")
    check_rounds(trace, 2)
    assert all(put.route == "proxy" for put in trace.find(name="put"))


def case_checked():
    check_rounds(only("0.json"), 2)


def case_lanes():
    trace = only("0.json")
    waits = trace.find(name="wait")
    assert len({wait.track for wait in waits}) == len({wait.thread for wait in waits}) == 4, waits
    assert max(wait.begin for wait in waits) < min(wait.end for wait in waits)
    assert all(wait.source is trace.one(name="notify", sets=7) for wait in waits)
    assert trace.one(name="wait_word").source is trace.one(name="notify", signal_offset=16)


def case_teams():
    trace = only("0.json")
    sizes = [len(trace.fates(team)) for team in range(8)]
    assert sorted(sizes) == [0, 1, 1, 1, 1, 2, 2, 4] and sizes[0] == 4, sizes
    for team in range(1, 7):
        check_rounds(trace, sizes[team], team)


def case_bound():
    trace = only("0.json")
    for rank, name in enumerate(("put", "wait")):
        assert len(trace.find(name=name, rank=rank, status="ok")) == BOOK
        dropped = trace.notes[0, rank]["dropped"]
        assert (dropped["events"], dropped["kept"]) == (FLOOD - BOOK, BOOK), dropped
    assert trace.summary["events_dropped"] == 2 * (FLOOD - BOOK), trace.summary
    waits = trace.find(name="wait", status="ok")
    assert [wait.wanted for wait in waits] == list(range(FLOOD - BOOK + 1, FLOOD + 1))
    assert all(wait.source and wait.source.bytes == wait.wanted % 1000 + 1 for wait in waits)
    assert trace.one(status="timeout").end < trace.one(status="never ended").begin < waits[0].begin
    assert trace.one(status="never ended").end >= waits[-1].end


def case_many_teams():
    trace = only("0.json")
    assert len(trace.names) == 128 and trace.summary["books_dropped"] == TEAMS - 128, trace.summary


def case_escaped():
    trace = only("0.json")
    wait = trace.one(name="wait")
    assert (wait.status, wait.line) == ("aborted", "file" + NASTY), wait
    for rank, name in enumerate(trace.names.values()):
        assert re.sub(r" \d+ on ", " on ", name).endswith(f"(program{NASTY} on host{NASTY})"), name
        assert trace.notes[0, rank]["left"]["abort"].endswith("the team: reason" + NASTY)
    assert "file" + NASTY in trace.notes[0, 1]["left"]["failure"]


def case_exited():
    trace = only("0.json")
    check_rounds(trace, 2)
    assert trace.fates() == ["exited without leaving"] * 2, trace.fates()
    for rank in range(2):
        wait = trace.one(rank=rank, slot=NEVER_SLOT)
        assert (wait.status, wait.wanted, wait.seen) == ("timeout", 7, 0), wait
        assert wait.end - wait.begin >= 20_000_000, wait
        assert "timeout" in trace.notes[0, rank]["exited without leaving"]["failure"]


def check_victim(trace, size, fate, status):
    check_rounds(trace, size)
    assert trace.fates() == [fate] + ["left"] * (size - 1), trace.fates()
    wait = trace.one(rank=0, slot=NEVER_SLOT)
    assert (wait.status, wait.peer, wait.wanted) == (status, 1, 7), wait
    assert wait.line.endswith(line_of("NEVER_SLOT, WEFT_GE")), wait
    for rank in range(1, size):
        assert trace.one(rank=rank, slot=NEVER_SLOT).status == "peer lost"
    return wait


def case_killed():
    check_victim(only("0.json"), 3, "died", "never ended")


def case_head_killed():
    check_victim(Trace("1.json"), 3, "still running", "still waiting")


def case_hung():
    trace = Trace()
    assert trace.fates() == ["still running"]
    assert trace.one(slot=NEVER_SLOT).status == "still waiting"
    assert len(trace.find(name="barrier")) == ROUNDS


def case_all_killed():
    trace = only("0.json")
    check_rounds(trace, 2)
    assert trace.fates() == ["died"] * 2, trace.fates()


def case_hosts():
    trace = only("0.json")
    check_rounds(trace, 5)
    assert trace.fates() == ["left"] * 5, trace.fates()
    check_clocks(trace, 5)


def case_kernels():
    trace = only("0.json")
    check_rounds(trace, 2)
    assert all(call.block == 0 for call in trace.calls if call.name != "notify")
    assert trace.one(name="quiet", rank=0).line is None
    check_clocks(trace, 4)


def case_kernel_killed():
    trace = only("0.json")
    assert check_victim(trace, 2, "died", "never ended").block == 2
    assert [fence.block for fence in trace.find(name="fence")] == [0, 1]


def case_blocks():
    trace = only("0.json")
    waits = trace.find(name="wait", slot=NEVER_SLOT, status="ok")
    assert sorted(wait.block for wait in waits) == list(range(8)), waits
    assert len({wait.track for wait in waits}) == 8, waits
    assert all(wait.source is trace.one(name="notify", sets=7) for wait in waits)
    assert trace.one(status="timeout").line.endswith(line_of("NEVER_SLOT, WEFT_GE"))


def main(argument):
    try:
        if ".json" in argument:
            trace = Trace(argument)
            arrows = sum(call.source is not None for call in trace.calls)
            print(len(trace.calls), "calls,", arrows, "arrows; ranks:", ", ".join(trace.fates()))
            print(trace.summary)
            return 0
        globals()["case_" + argument]()
    except Exception as error:  # noqa: BLE001
        line = traceback.extract_tb(error.__traceback__)[-1].lineno
        print(f"check.py:{line} in {os.getcwd()}: {error!a}"[:480], end="")
        return 1
    if os.path.basename(os.getcwd()).startswith("weft-trace-"):
        shutil.rmtree(os.getcwd())
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
