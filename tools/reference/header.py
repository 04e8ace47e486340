"""Reads the public declarations of one C header, with their comments.

It relies on clang-format, which starts each declaration in the first column, and on these habits:

- A comment describes the declaration just below it, or a member on its own line. One that begins
  with "These" also covers the declarations that follow that one without a gap.
- The comment of a macro with arguments begins with its prototype, where `= 0` marks an optional
  argument.
- `/* ---- Title ---- */` begins a topic, and a comment with a blank line below it is its text.
- A struct whose comment says "Its fields are the library's" is shown without them.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from .page import C_NAME, ROOT, WIDTH, Entry, Member, Topic

PIECE = re.compile(
    rf"""^(?:
      (?P<comment>/\*.*?\*/)
    | \#define\ (?P<macro>{C_NAME})(?:\\\n|[^\n])*
    | typedef\ (?:struct|union|enum)\ (?P<compound>{C_NAME})\ \{{(?P<body>.*?)^\}}[^;]*;
    | typedef\ [^;{{(]*?(?:\(\*)?\b(?P<alias>{C_NAME})(?:\)\([^;]*)?;
    | (?P<prefix>(?:WEFT_API|WF_SH_API|WEFT_FN|WF_FN|WF_COLD|WF_LARGE|static\ inline)\ )
      (?P<prototype>[^(;{{]*\b(?P<function>{C_NAME})\([^;{{]*\))(?:;|\n\{{.*?^\}})
    )""",
    re.VERBOSE | re.MULTILINE | re.DOTALL,
)
MEMBER = re.compile(
    r"\s*(?P<above>/\*.*?\*/)?\s*(?P<code>[^/\n]+)(?P<beside>/\*.*?\*/)?", re.DOTALL
)
PROTOTYPE = re.compile(rf"(?P<result>\w+ \**)(?P<name>{C_NAME})\((?P<parameters>[^;()]*)\);\n")
OPAQUE = re.compile(r"Its\sfields\sare\sthe\slibrary's")


@dataclass
class Header:
    text: str
    topics: list[Topic]
    prototypes: dict[str, str]  # of its macros with arguments; "" if the comment has none


def words(comment: str | None) -> str:
    lines = (comment or "")[2:-2].split("\n")
    return "\n".join(re.sub(r"^\s*\*(?= |$)", "", line).strip() for line in lines).strip()


def wrapped(prototype: str) -> str:
    head, parameters = " ".join(prototype.split()).split("(", 1)
    first, *rest = re.split(r"(?<=,) ", parameters.strip())
    lines = [f"{head}({first}"]
    for parameter in rest:
        if len(lines[-1]) + len(parameter) >= WIDTH:
            lines.append(" " * len(head))
        lines[-1] += " " + parameter
    return "\n".join(lines)


def members(body: str) -> Iterator[Member]:
    for match in MEMBER.finditer(body.strip()):
        code = match["code"].strip().rstrip(",;")
        names = re.findall(r"\(\*(\w+)\)", code) or re.findall(
            r"(\w+)(?:\[\w+\])?(?:,| =.*|$)", code
        )
        text = words(match["above"] or match["beside"])
        yield Member(names, code, text)


def macro_code(name: str, definition: str, source: str) -> str:
    """Shows a value only if it is the same everywhere, and made of nothing internal."""
    is_fixed = len(re.findall(rf"^#define {name}\b", source, re.MULTILINE)) == 1
    is_setting = re.search(rf"#if(ndef | !defined\(){name}\b", source)
    if not is_fixed or is_setting or re.search(r"\b(wf|WF)_", definition):
        return f"#define {name} /* ... */"
    return definition


def entry_of(piece: re.Match[str], text: str, source: str) -> Entry:
    if name := piece["function"]:
        return Entry([name], wrapped(piece["prototype"] + ";"), text)
    if name := piece["alias"]:
        return Entry([name], piece[0], text)
    if name := piece["macro"]:
        return Entry([name], macro_code(name, piece[0], source), text)
    name, kind = piece["compound"], piece[0].split()[1]
    entry = Entry([name], f"typedef {kind} {name} {{ /* ... */ }} {name};", text)
    if not OPAQUE.search(text):
        entry.members = list(members(piece["body"]))
        entry.member_kind = "enumerator" if kind == "enum" else "field"
    return entry


def read(path: str) -> Header:
    source = (ROOT / "include" / path).read_text()
    first, *pieces = PIECE.finditer(source)
    header, given = Header(words(first["comment"]), [Topic("")], {}), {}
    comment, end, seen = "", first.end(), set()
    for piece in pieces:
        gap, end, topic = source[end : piece.start()], piece.end(), header.topics[-1]
        if piece["comment"]:
            comment = words(piece[0])
            if title := re.fullmatch("---- (.*) ----", comment):
                header.topics.append(Topic(title[1]))
            elif source.startswith("\n\n", end) and not re.match("clang-format|NOLINT", comment):
                topic.text += comment
            continue
        text, comment = comment if re.fullmatch(r"\n(#if.*\n)*", gap) else "", ""
        while prototype := PROTOTYPE.match(text):
            given[prototype["name"]], text = wrapped(prototype[0]), text[prototype.end() :]
        entry = entry_of(piece, text, source)
        name = entry.names[0]
        # Guards, and a second definition for another compiler or for `struct_size`.
        if name.endswith("_H") or name in seen:
            continue
        seen.add(name)
        if piece[0].startswith(f"#define {name}("):
            entry.code = header.prototypes[name] = given.get(name, "")
        if not text and gap == "\n" and topic.entries and topic.entries[-1].text[:6] == "These ":
            topic.entries[-1].names.append(name)
            topic.entries[-1].code += "\n" + entry.code
        else:
            topic.entries.append(entry)
    return header
