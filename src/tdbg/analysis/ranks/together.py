"""Which parts ran together. A recording may hold restarts, and parts that were copied in."""

from __future__ import annotations

from collections.abc import Iterable

from tdbg.recording.part import Part

_SKEW_ON_ONE_HOST, _SKEW = 1, 120  # seconds by which the clocks of two ranks may differ


def launches(parts: Iterable[Part]) -> list[list[Part]]:
    """The earliest first. Parts of no process group are left out."""
    found: list[list[Part]] = []
    latest: dict[tuple[str, int], list[Part]] = {}
    ends: dict[tuple[str, int], tuple[float, str]] = {}
    for part in sorted(parts, key=lambda part: part.status.started):
        status = part.status
        if (exchange := status.exchange) is None:
            continue
        key = exchange.job, status.world_size
        ended, host = ends.get(key, (float("inf"), ""))
        # Launches may look alike, but a rank has called no collective with those that had ended.
        is_late = status.started - ended > (_SKEW_ON_ONE_HOST if host == status.host else _SKEW)
        if key not in latest or (is_late and exchange.calls):
            found.append([])
            latest[key] = found[-1]
            ends.pop(key, None)
        latest[key].append(part)
        if exchange.ended and exchange.calls:
            ends[key] = max(ends.get(key, (0.0, "")), (exchange.ended, status.host))
    return found


def strangers(parts: Iterable[Part]) -> list[int]:
    """The ranks that have called collectives, but not in the launch that has the most ranks."""
    found = launches(parts)
    fullest = max(({part.status.rank for part in own} for own in found), key=len, default=set())
    statuses = (part.status for own in found for part in own)
    return sorted({s.rank for s in statuses if s.exchange and s.exchange.calls} - fullest)
