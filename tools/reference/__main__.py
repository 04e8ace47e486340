"""The command. Run it from the repository's root, as `make docs` does."""

import argparse
import sys

from . import c, calls, python
from .page import ROOT, markdown, undescribed


def main() -> int:
    parser = argparse.ArgumentParser("python3 -m tools.reference", description="Writes the pages.")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--check", action="store_true", help="only say whether they are stale")
    mode.add_argument("--calls", action="store_true", help="only print C that calls each macro")
    options = parser.parse_args()
    if options.calls:
        print(*calls.lines(), sep="\n")
        return 0
    c_page = c.page()
    faults = [*c.omissions(c_page), *python.omissions()]
    for name, page in ("c", c_page), ("python", python.page(c_page)):
        faults += undescribed(page)
        file, text = ROOT / f"docs/reference/{name}.md", markdown(page)
        if not options.check:
            file.write_text(text)
        elif not file.exists() or file.read_text() != text:
            faults.append(f"{file.relative_to(ROOT)} is stale; run `make docs`")
    for fault in faults:
        print(f"error: {fault}", file=sys.stderr)
    return bool(faults)


sys.exit(main())
