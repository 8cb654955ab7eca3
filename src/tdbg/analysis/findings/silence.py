"""The findings that the user does not want to hear of."""

from __future__ import annotations

import difflib
import fnmatch
import re
from collections.abc import Iterable
from dataclasses import replace

from tdbg.errors import UsageError
from tdbg.model.outcome import Finding

_ALL = "all"


class Silence:
    """Each text is `all`, a kind, a name or pattern, or `KIND:NAME`."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._entries = [_split(text) for text in texts]

    @staticmethod
    def checked(given: str | Iterable[str]) -> tuple[str, ...]:
        """The texts one by one, or a UsageError for one that is no kind but looks like one."""
        items = [given] if isinstance(given, str) or not isinstance(given, Iterable) else [*given]
        if not all(isinstance(item, str) for item in items):
            raise UsageError("silence takes kinds of finding and names, as strings.")
        texts = tuple(text.strip() for item in items for text in item.split(","))
        for text in texts:
            word = text.partition(":")[0].lower()
            near = difflib.get_close_matches(word, _kinds(), n=1, cutoff=0.8)
            if not word or text.endswith(":") or (near and _split(text)[0] is None):
                guess = f" Did you mean {near[0]}?" if near else ""
                raise UsageError(
                    f"--silence takes KIND, NAME or KIND:NAME, not {text!r}.{guess} "
                    f"The kinds are {', '.join(_kinds())}."
                )
        return texts

    def covers_kind(self, kind: str) -> bool:
        return any(its in (_ALL, kind) and not name for its, name in self._entries)

    def covers(self, finding: Finding) -> bool:
        """By name, it takes a match in each layer that the finding concerns."""
        layers: dict[str, list[str]] = {}
        for name in finding.tensors or [finding.tensor]:
            layer = name if ":" in name else name.removesuffix(".grad").rpartition(".")[0]
            layers.setdefault(layer, []).append(name)
        patterns = [name for kind, name in self._entries if kind in (None, _ALL, finding.kind)]
        return all(
            any(not pattern or _matches(pattern, names) for pattern in patterns)
            for names in layers.values()
        )

    def apply(self, findings: Iterable[Finding]) -> list[Finding]:
        """What followed from a silenced finding stands on its own."""
        kept = [finding for finding in findings if not self.covers(finding)]
        kinds = {finding.kind for finding in kept}
        return [f if f.caused_by in kinds else replace(f, caused_by=None) for f in kept]


def _kinds() -> list[str]:
    from tdbg.analysis.findings import concerns, rules  # Most runs silence nothing.
    from tdbg.analysis.ranks import KINDS

    return sorted({*concerns.KINDS, *KINDS, *(rule.kind for rule in rules.all_rules())})


def _split(text: str) -> tuple[str | None, str]:
    head, _, name = text.partition(":")
    kind = head.lower().replace("-", "_")
    return (kind, name) if kind == _ALL or kind in _kinds() else (None, text)


def _matches(pattern: str, names: list[str]) -> bool:
    """A module's name stands for all that is in it, and a node's for its outputs."""
    whole = re.compile(fnmatch.translate(pattern))
    for name in names:
        bare = re.sub(r"^(gradients|optimizer)/", "", name)
        ends = [match.start() for match in re.finditer(r"[./:]|$", bare)]
        if whole.match(name) or any(whole.match(bare[:end]) for end in ends):
            return True
    return False
