"""Which forward op made an autograd node, by the sequence numbers that PyTorch gives them."""

from __future__ import annotations

from tdbg.frameworks.torch import internals
from tdbg.model.location import user_frame
from tdbg.model.op import Site

try:
    import cython
except ImportError:
    from tdbg.capture import uncompiled as cython

_MANY_NODES = 10_000
_MOST_PASSED_OVER = 8
_PAGE, _MOST_PAGES = 1024, 2048  # A page has that many nodes, at 8 bytes each.


@cython.no_gc  # It is in no cycle, and a long step's million would set off full collections.
@cython.cclass
class Maker:
    """A forward op: its scope, the stack to report its derivative at, and its node."""

    def __init__(self, site: Site, serial: int, node: int) -> None:
        # The derivative of a derivative goes back to the first forward op.
        is_derivative = site.related and not user_frame(site.stack)
        self.scope, self.stack = site.scope, site.related if is_derivative else site.stack
        self.serial, self.node = serial, node


class Makers:
    """Those of one thread, since each numbers its own nodes.

    An op's outputs have no `grad_fn` yet when a mode sees it. But its node is numbered by then, so
    the first op to see a number gone is the one that took it.
    """

    def __init__(self) -> None:
        self.sequence = internals.next_sequence_number()
        self.last_write: Maker | None = None
        # By number: the op that saw it gone, and the last write before that op.
        self._recent: dict[int, tuple[Maker, Maker | None]] = {}
        self._older: dict[int, tuple[Maker, Maker | None]] = {}
        # The same, for the earlier blocks of a long step.
        self._pages: dict[int, list[tuple[Maker, Maker | None] | None]] = {}
        self._older_pages: dict[int, list[tuple[Maker, Maker | None] | None]] = {}
        self._serial = -1

    def note(self, maker: Maker, sequence: int) -> None:
        """`sequence` is the number that the next node gets."""
        if maker.serial != self._serial:
            self._serial = maker.serial
            if len(self._recent) > _MANY_NODES:
                self._move_to_pages()
        for number in range(max(self.sequence, sequence - _MOST_PASSED_OVER), sequence):
            self._recent[number] = maker, self.last_write
        self.sequence = sequence

    def forget_older(self) -> None:
        self._recent, self._older = {}, self._recent
        self._pages, self._older_pages = {}, self._pages

    def find(self, number: int, is_write_to_view: bool) -> Maker | None:
        found = self._recent.get(number) or self._older.get(number)
        if found is None and (self._pages or self._older_pages):
            found = _on_page(self._pages, number) or _on_page(self._older_pages, number)
        # The node of a write to a view is numbered only after its op has run.
        if is_write_to_view:
            return found[1] if found else self.last_write
        return found[0] if found else None

    def _move_to_pages(self) -> None:
        """Once their block is over, one maker serves for all that ran at the same place."""
        pages, alike = self._pages, dict[object, tuple[Maker, Maker | None]]()
        for number, entry in self._recent.items():
            if (page := pages.get(number // _PAGE)) is None:
                page = pages[number // _PAGE] = [None] * _PAGE
            page[number % _PAGE] = alike.setdefault((_place(entry[0]), _place(entry[1])), entry)
        for oldest in list(pages)[:-_MOST_PAGES]:
            del pages[oldest]
        self._recent = {}


def _place(maker: Maker | None) -> object:
    return None if maker is None else (maker.scope, id(maker.stack))


def _on_page(
    pages: dict[int, list[tuple[Maker, Maker | None] | None]], number: int
) -> tuple[Maker, Maker | None] | None:
    page = pages.get(number // _PAGE)
    return None if page is None else page[number % _PAGE]
