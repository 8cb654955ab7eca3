"""Ranks that should share out the data, and get identical batches."""

from __future__ import annotations

from tdbg.analysis.ranks import SAME_BATCH
from tdbg.analysis.ranks.peers import Peers, Rank, in_words
from tdbg.model import exchange
from tdbg.model.outcome import Clue, Finding

_FEWEST_STEPS = 3


def findings(peers: Peers) -> list[Finding]:
    groups = {group for rank in peers.values() for group in rank.exchange.data_groups}
    for group in sorted(groups):
        members = exchange.members(group)
        if twins := _twins([peers[number] for number in members if number in peers]):
            return [_finding(twins)]
    return []


def _twins(ranks: list[Rank]) -> list[list[Rank]]:
    """The sets of ranks that were given the same."""
    ranks = [rank for rank in ranks if len(rank.exchange.batches) >= _FEWEST_STEPS]
    count = min((len(rank.exchange.batches) for rank in ranks), default=0)
    alike: dict[object, list[Rank]] = {}
    for rank in ranks:
        steps, batches, losses = zip(*rank.exchange.batches[:count], strict=True)
        # An input that never changes may be a mask or a graph, beside the batch itself.
        is_batch = all(batches) and len(set(batches)) > 1
        if is_batch or (all(losses) and len(set(losses)) > 1):
            alike.setdefault((steps, batches, is_batch or losses), []).append(rank)
    return [twins for twins in alike.values() if len(twins) > 1 and not _share_a_model(twins)]


def _share_a_model(twins: list[Rank]) -> bool:
    groups = (exchange.members(group) for group in twins[0].exchange.model_groups)
    return any(all(rank.number in members for rank in twins) for members in groups)


def _finding(twins: list[list[Rank]]) -> Finding:
    first, *others = twins
    seen, frame = first[0].exchange.batches, first[0].exchange.batch_at
    count = min(len(rank.exchange.batches) for rank in first)
    who = in_words((rank.number for rank in first), begins_sentence=True)
    message = f"{who} were given identical batches in each of the {count} steps compared."
    if others:
        more = f", and {len(others) - 1:,} more sets of ranks" if others[1:] else ""
        message += f" So were {in_words(rank.number for rank in others[0])}{more}."
    advice = (
        "They repeat each other's work. Give the DataLoader a `DistributedSampler`, or shard "
        "the data or seed its generator by the global rank."
    )
    clues = [Clue(frame, "the same input on each of these ranks")] if frame else []
    file, line = frame[:2] if frame else (None, None)
    return Finding(SAME_BATCH, "warning", seen[0][0], "input", message, advice, file, line, clues)
