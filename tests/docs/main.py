"""Checks the manual, and prints a line for each result. TEST_ONLY is a pattern for the pages."""

import os
import re
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import links
import names
from desk import Desk
from pages import ROOT, Missing, Wrong, read_all
from snippets import Reader


def verdict(name, faults):
    faults = list(dict.fromkeys(faults))
    return f"not ok {name}: {'; '.join(faults)}" if faults else f"ok {name}"


def marker_faults(page):
    for word, _ in page.stray_markers:
        yield f"the marker `{word}` is not just before a block"
    scripts = "".join(block.code for block in page.blocks if block.language in ("sh", "cmake"))
    for name in (name for block in page.blocks for name in block.marked("save")):
        if name not in scripts:
            yield f"no command uses {name}"


def check_page(root, page, pages, desk):
    name = str(page.path.relative_to(root))
    results = [
        verdict(f"{name} links", links.faults(page, pages)),
        verdict(f"{name} names", names.faults(page)),
        verdict(f"{name} markers", marker_faults(page)),
    ]
    reader = Reader(desk, desk.folder(name.replace("/", "-")))
    for block in page.blocks:
        label = f"{name} line {block.line}"
        try:
            reader.check(block)
            # Plain output asserts nothing, so it is no result.
            if block.language != "text" or block.markers:
                results.append(f"ok {label}" + (", not all run" if block.marked("skip") else ""))
        except Missing as reason:
            results.append(f"skip {label}: {reason}")
        except Wrong as fault:
            results.append(f"not ok {label}: " + str(fault).replace("\n", "\n    "))
    return results


def check_manual(root, desk, only=""):
    pages = read_all(root)
    yield verdict("every page can be reached", links.unreachable(root, pages))
    readme, *chosen = pages.values()
    # Alone, since it installs Weft anew.
    if re.search(only, readme.path.name):
        yield from check_page(root, readme, pages, desk)
    chosen = [page for page in chosen if re.search(only, page.path.name)]
    with ThreadPoolExecutor(int(os.environ.get("JOBS", 2))) as pool:
        for results in pool.map(lambda page: check_page(root, page, pages, desk), chosen):
            yield from results


def check_faulty_manual(desk):
    """The check of the check: each line of faulty/expected.txt is a fault that it must report."""
    faulty = Path(__file__).resolve().parent / "faulty"
    report = "\n".join(line for line in check_manual(faulty, desk) if line.startswith("not ok"))
    expected = (faulty / "expected.txt").read_text().splitlines()
    yield verdict("planted faults", (f"missed `{line}`" for line in expected if line not in report))


def main():
    failed, only = False, os.environ.get("TEST_ONLY", "")
    with tempfile.TemporaryDirectory(prefix="weft-") as home:
        desk = Desk(Path(sys.argv[1]), Path(home))
        for results in check_manual(ROOT, desk, only), [] if only else check_faulty_manual(desk):
            for line in results:
                print(line, flush=True)
                failed |= line.startswith("not ok")
    return failed


sys.exit(main())
