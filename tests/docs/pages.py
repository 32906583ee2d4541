"""Reads the manual's Markdown."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

FENCED = re.compile(r"^```(.*)\n((?s:.*?))^```$", re.MULTILINE)
OTHER_CODE = re.compile(r"^[ >]*(```|~~~|<pre).*|(?<=\n\n)( {4}|\t).*", re.MULTILINE)
FILE_NAME = re.compile(r"Save\s+(?:this|it)\s+as\s+`([^`]+)`:\s*\Z")


@dataclass(frozen=True)
class Block:
    """`file` is the name under which the sentence before it tells the reader to save it."""

    language: str
    code: str
    file: str | None

    def commands(self) -> Iterator[str]:
        lines = self.code.replace("\\\n", "").splitlines()
        return filter(None, (re.sub(r"(^|\s+)#.*", "", line) for line in lines))


def prose(page: Path) -> str:
    return FENCED.sub("", page.read_text())


def blocks(page: Path) -> Iterator[Block]:
    other = OTHER_CODE.search(prose(page))
    assert not other, f"nothing runs code that is written like this: {other[0]}"
    text = page.read_text()
    for found in FENCED.finditer(text):
        name = FILE_NAME.search(text, 0, found.start())
        yield Block(found[1], found[2], name[1] if name else None)


def anchors(page: Path) -> set[str]:
    """The names that GitHub gives to the page's headings, and those that it spells out."""
    text = prose(page)
    titles = re.findall(r"^#+ (.*)", text, re.MULTILINE)
    derived = {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}
    return derived | set(re.findall(r'<a id="([^"]+)">', text))
