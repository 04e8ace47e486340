"""Checks links, anchors and pictures, with no use of the network."""

from urllib.parse import unquote, urlsplit
from xml.etree import ElementTree


def local_links(page):
    """Each as it is written, its file, and its anchor."""
    for link in page.links:
        parts = urlsplit(link)
        if not parts.scheme:
            file = page.path.parent / unquote(parts.path) if parts.path else page.path
            yield link, file.resolve(), unquote(parts.fragment)


def faults(page, pages):
    for link, file, anchor in local_links(page):
        if not file.exists():
            yield f"{link} leads to no file"
        elif anchor and (file not in pages or anchor not in pages[file].anchors):
            yield f"{link} leads to no heading"
        elif file.suffix == ".svg":
            try:
                ElementTree.parse(file)
            except ElementTree.ParseError as error:
                yield f"{link} is no picture: {error}"


def unreachable(root, pages):
    """The files under docs/ to which no chain of links leads from the README."""
    reached, waiting = set(), [root / "README.md"]
    while waiting:
        file = waiting.pop()
        if file in pages and file not in reached:
            waiting += [target for _, target, _ in local_links(pages[file])]
        reached.add(file)
    for file in sorted((root / "docs").rglob("*")):
        if file.is_file() and file not in reached:
            yield f"nothing leads to {file.relative_to(root)}"
