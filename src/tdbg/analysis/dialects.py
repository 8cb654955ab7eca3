"""Advice is written with PyTorch's functions. An adapter's `dialect` module has its own."""

from __future__ import annotations

import dataclasses
import functools
import importlib
import re
from collections.abc import Iterable

from tdbg.model.outcome import Clue, Finding
from tdbg.supported import FRAMEWORKS

_OF_TORCH = re.compile(r"torch|TORCH|\bF\.|\.clamp\(|masked_fill|\)\.r?sqrt\(|DataLoader|zero_grad")


def respelled(text: str, framework: str) -> str:
    for pattern, replacement in _spellings(framework):
        text = re.sub(pattern, replacement, text)
    return text


def translated(text: str, framework: str) -> str:
    """Of advice. A sentence that cannot be put in the framework's terms is left out."""
    if not _spellings(framework):
        return text
    sentences = re.split(r"(?<=\.) (?=[A-Z])", respelled(text, framework))
    return " ".join(sentence for sentence in sentences if not _OF_TORCH.search(sentence))


def all_translated(texts: Iterable[str], framework: str) -> list[str]:
    return [new for text in texts if (new := translated(text, framework))]


def finding_in(finding: Finding, framework: str) -> Finding:
    return dataclasses.replace(
        finding,
        message=respelled(finding.message, framework),
        advice=translated(finding.advice, framework),
        clues=[Clue(frame, respelled(label, framework)) for frame, label in finding.clues],
    )


@functools.cache
def _spellings(framework: str) -> list[tuple[str, str]]:
    if framework == "torch" or framework not in FRAMEWORKS:
        return []
    return list(importlib.import_module(f"tdbg.frameworks.{framework}.dialect").SPELLINGS)
