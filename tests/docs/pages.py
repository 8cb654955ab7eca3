"""The manual's pages, as Markdown: their fenced blocks, links, headings and inline code."""

import functools
import re
from dataclasses import dataclass
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
_MARKDOWN = MarkdownIt("commonmark").enable("table")


@dataclass(frozen=True)
class Block:
    """`options` are the `key=value` words after the language, which GitHub does not show."""

    place: str
    language: str
    options: dict[str, str]
    text: str


@dataclass(frozen=True)
class Page:
    name: str  # its path from the repository's root
    text: str

    @functools.cached_property
    def _tokens(self):
        return _MARKDOWN.parse(self.text)

    @property
    def _inline(self):
        return [child for token in self._tokens for child in token.children or ()]

    @property
    def blocks(self):
        found = []
        for token in self._tokens:
            if token.type in ("fence", "code_block"):
                language, *words = token.info.split() or [""]
                options = dict(word.partition("=")[::2] for word in words)
                place = f"{self.name}:{token.map[0] + 1}"
                found.append(Block(place, language, options, token.content))
        return found

    @property
    def code_spans(self):
        return [each.content for each in self._inline if each.type == "code_inline"]

    @property
    def links(self):
        targets = (each.attrs.get("href") or each.attrs.get("src") for each in self._inline)
        return [target for target in targets if target]

    @property
    def anchors(self):
        """Those that GitHub gives the headings."""
        pairs = zip(self._tokens, self._tokens[1:], strict=False)
        titles = (title.content for token, title in pairs if token.type == "heading_open")
        return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


def _read(path):
    return Page(str(path.relative_to(ROOT)), path.read_text())


PAGES = {
    page.name: page for page in map(_read, [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))])
}
