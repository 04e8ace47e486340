"""Reads a page of the manual: its code blocks and markers, links, anchors and inline code."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).resolve().parents[2]
MARKER = re.compile(r"<!--\s*test:\s*(\S+)(.*?)-->", re.DOTALL)


class Wrong(Exception):
    """The manual has a fault."""


class Missing(Exception):
    """This host lacks what a check needs."""


@dataclass
class Block:
    line: int
    language: str
    code: str
    markers: list

    def marked(self, word):
        """The text of each marker with this word."""
        return [text for name, text in self.markers if name == word]


@dataclass
class Page:
    path: Path
    blocks: list = field(default_factory=list)
    links: list = field(default_factory=list)
    spans: list = field(default_factory=list)
    anchors: set = field(default_factory=set)
    stray_markers: list = field(default_factory=list)


def add_heading(page, inline):
    """Names its anchor as GitHub does."""
    text = "".join(part.content for part in inline.children if part.type in ("text", "code_inline"))
    name = stem = re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-")
    repeats = 0
    while name in page.anchors:
        repeats += 1
        name = f"{stem}-{repeats}"
    page.anchors.add(name)


def add_html(page, html):
    page.links += re.findall(r'\b(?:href|src|srcset)="([^"]*)"', html)
    page.anchors.update(re.findall(r'\b(?:id|name)="([^"]*)"', html))


def add_inline(page, inline):
    for part in inline.children:
        if part.type == "code_inline":
            page.spans.append(part.content)
        elif part.type in ("link_open", "image"):
            page.links.append(part.attrs.get("href", part.attrs.get("src")))
        elif part.type == "html_inline":
            add_html(page, part.content)
            page.stray_markers += MARKER.findall(part.content)


def read(path):
    page, markers = Page(path), []
    tokens = MarkdownIt().enable("table").parse(path.read_text())
    for index, token in enumerate(tokens):
        if token.type == "html_block":
            add_html(page, token.content)
            markers += [(word, text.strip()) for word, text in MARKER.findall(token.content)]
            continue
        if token.type in ("fence", "code_block"):
            page.blocks.append(Block(token.map[0] + 1, token.info.strip(), token.content, markers))
        else:
            page.stray_markers += markers
        markers = []
        if token.type == "heading_open":
            add_heading(page, tokens[index + 1])
        elif token.type == "inline":
            add_inline(page, token)
    page.stray_markers += markers
    return page


def read_all(root):
    """By path, with the README first."""
    paths = [root / "README.md", *sorted((root / "docs").rglob("*.md"))]
    return {path: read(path) for path in paths}
