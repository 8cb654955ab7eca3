"""Python source, with its keywords, strings, numbers and comments told apart."""

from __future__ import annotations

import contextlib
import keyword
import tokenize
import warnings
from collections.abc import Sequence

from tdbg.commands.views import Phrase, Style, Text

_STYLES: dict[str, Style] = {"NUMBER": "number", "COMMENT": "comment", "STRING": "string"}


def highlighted(lines: Sequence[str]) -> list[Text]:
    """What cannot be tokenised stays plain."""
    spans: list[list[tuple[int, int, Style]]] = [[] for _ in lines]
    source = (f"{line}\n" for line in lines)
    with (
        contextlib.suppress(tokenize.TokenError, SyntaxError, ValueError),
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("ignore")
        for token in tokenize.generate_tokens(source.__next__):
            if style := _style(token):
                (first, start), (last, stop) = token.start, token.end
                for n in range(first, min(last, len(lines)) + 1):
                    end = stop if n == last else len(lines[n - 1])
                    spans[n - 1].append((start if n == first else 0, end, style))
    return [_styled(line, its_spans) for line, its_spans in zip(lines, spans, strict=True)]


def _style(token: tokenize.TokenInfo) -> Style:
    if token.type == tokenize.NAME:
        return "keyword" if keyword.iskeyword(token.string) else ""
    name = tokenize.tok_name[token.type]
    return "string" if "STRING_" in name else _STYLES.get(name, "")


def _styled(line: str, spans: list[tuple[int, int, Style]]) -> Text:
    pieces: list[str | Phrase] = []
    done = 0
    for start, stop, style in spans:
        if start >= done:
            pieces += [line[done:start], Phrase(line[start:stop], style)]
            done = stop
    return [*pieces, line[done:]]
