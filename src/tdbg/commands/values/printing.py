"""`pt`: a tensor's elements."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from tdbg.analysis import wording
from tdbg.analysis.arrays import scans, slices
from tdbg.commands import cells, groups
from tdbg.commands.arguments import PLACE, SLICED_TENSOR, natural
from tdbg.commands.browsing import dumps
from tdbg.commands.command import Argument, command
from tdbg.commands.cursor import Cursor
from tdbg.commands.values import display, references, sides, strings
from tdbg.commands.values.options import DISPLAY, Options
from tdbg.commands.views import Paragraph, Phrase, Section, Tone, View, ViewPart
from tdbg.errors import UsageError, ValueUnavailable
from tdbg.model.dtypes import NUMPY_DTYPES
from tdbg.model.dumped import DumpedTensor, known_shape
from tdbg.model.dumps import IDENTITY
from tdbg.model.graph import Tensor
from tdbg.model.op import Kind


@command(
    "pt",
    "print_tensor",
    group=groups.TENSORS,
    arguments=[
        SLICED_TENSOR,
        *DISPLAY,
        Argument(
            "-n",
            "--number",
            value="N",
            parse=natural,
            help="which dump of the tensor, from 0, where tfdbg dumped a node many times",
        ),
        *PLACE,
    ],
    examples=[
        ("pt standardize/div_1:0 -b", "go to its first NaN"),
        ("pt standardize/div_1:0[-1, :, ::8]", "every eighth column of the last sample"),
        ("pt standardize/std_1:0 -r [0, 0.01]", "highlight the elements near 0"),
        ("pt filters.weight -s -H", "its summary and histogram"),
        ("pt standardize/div_1:0 -m", "where the NaNs are, at a glance"),
        ("pt head.weight --step 9 -w head.npy", "save it as it was in step 9"),
    ],
)
def print_tensor(cursor: Cursor, name: str, number: int | None, **options: Any) -> View:
    """Print a tensor's elements, or draw them as a histogram or a heat map.

    Each element has the fewest digits that read back to the same value in its dtype. The setting
    `precision` shortens them. A tensor with more elements than the setting `print_threshold` is
    cut to its edges. Each line begins with the index of its first element, or has `:` for the
    dimension that runs along it. `@[I, J]` then scrolls to an element.

    A slice is NumPy's: whole numbers, `...` and `START:STOP:STEP`. Indices stay those of the whole
    tensor, while the summary, the figures and the saved file are of the slice. A complex element
    counts by its magnitude.

    A cell of a heat map that stands for several elements shows their NaN if they have one, else
    the one of the largest magnitude. So no NaN, Inf or outlier is averaged away.

    Values that are not stored are recomputed. If the step's values were not kept, `-s` still shows
    the recorded summary. While the stepper is open, the values are its present ones.

    `NODE:SLOT:DebugNanCount` and `NODE:SLOT:DebugNumericSummary` print what that debug op gives.
    """
    tensor_name, debug_op = references.split_watch_key(cursor, name)
    tensor, slice_text = find(cursor, tensor_name)
    if number is not None and dumps.repeats(cursor, tensor)[1:]:
        tensor = dumps.numbered(cursor, tensor, number, debug_op)
    elif number:
        raise UsageError(
            f"a step has one dump of {tensor.name}, so -n can only be 0. "
            "For its value at another time, use --step."
        )
    if debug_op != IDENTITY:
        return _debug_op_view(cursor, tensor, debug_op, Options(**options))
    return tensor_view(cursor, "pt", tensor, slice_text, Options(**options))


def find(cursor: Cursor, word: str) -> tuple[Tensor, str]:
    """A tensor and the slice after it. Names can hold brackets, so the longest one wins."""
    stops = [len(word), *(at for at in range(len(word) - 1, 0, -1) if word[at] == "[")]
    for stop in stops:
        if (tensor := cursor.find_tensor(word[:stop].rstrip())) is not None:
            return tensor, word[stop:]
    has_slice = len(stops) > 1 and word.endswith("]")
    return cursor.tensor(word[: stops[1]] if has_slice else word), ""


def tone(tensor: Tensor) -> Tone:
    return "warn" if tensor.deliberate else "bad"


def tensor_view(
    cursor: Cursor, command_name: str, tensor: Tensor, slice_text: str, options: Options
) -> View:
    try:
        if known_shape(tensor.layout) is None:
            cursor.array(tensor)  # It says why there are none, which a slice's error would not.
        selection = slices.select(tensor.layout.shape, slice_text)
        present = cursor.present(tensor)
        values = selection.of(present.values if present else cursor.array(tensor))
    except ValueUnavailable as error:
        return _without_values(cursor, tensor, bool(slice_text), options, error)
    heading = [_heading(cursor, tensor, slice_text, values.shape)]
    heading += dumps.position_note(cursor, tensor)
    if values.dtype == object:
        view = strings.show(cursor, values, selection, options, heading)
        return View(_identity(cursor, tensor) | view.data, view.parts, _menu(cursor, tensor))
    summary, is_rounded = tensor.summary, not present and cursor.values.is_rounded(tensor)
    if summary is None or is_rounded or present or not selection.is_everything:
        summary = scans.summary_of(values, display.reporter(cursor, "summarising"))
    link: Callable[..., str] = functools.partial(
        cursor.links.command, command_name, target=tensor.name + slice_text
    )
    if is_rounded:
        heading.append(Paragraph(Phrase(f"It {display.ROUNDED}", "warn")))
    if present:
        heading.append(Paragraph(Phrase(present.note, "warn")))
    subject = display.Subject(values, selection, summary, link, tone(tensor))
    view = display.show(cursor, subject, options, heading)
    data = _identity(cursor, tensor) | {"slice": slice_text or None, "is_rounded": is_rounded}
    data |= {"changed": present.note} if present else {}
    own_dtype = {"dtype": tensor.layout.dtype} if isinstance(tensor, DumpedTensor) else {}
    whole = [Phrase("whole", "", link(target=tensor.name))] if slice_text else []
    return View(
        data | view.data | own_dtype,
        view.parts,
        [*view.menu, *whole, *_menu(cursor, tensor, slice_text)],
    )


def _debug_op_view(cursor: Cursor, tensor: Tensor, debug_op: str, options: Options) -> View:
    name, step = f"{tensor.name}:{debug_op}", cursor.index.number
    values = references.values_of(cursor, references.Reference(tensor, step, debug_op))
    link = functools.partial(cursor.links.command, "pt", target=name)
    subject = display.Subject(values, slices.select(values.shape), scans.summary_of(values), link)
    kind = f"  {values.dtype.name} {wording.index(values.shape)}  "
    heading = Paragraph([Phrase(name, "strong"), kind, Phrase(f"step {step}", "faint")])
    view = display.show(cursor, subject, options, [heading])
    return View({"name": name, "step": step} | view.data, view.parts, view.menu)


def _without_values(
    cursor: Cursor, tensor: Tensor, is_sliced: bool, options: Options, error: ValueUnavailable
) -> View:
    is_dumped = isinstance(tensor, DumpedTensor)
    is_known = tensor.summary or tensor.health or (is_dumped and str(tensor.layout))
    if not is_known or options.write_path is not None:
        raise error
    if not (options.numeric_summary or is_dumped):
        raise ValueUnavailable(f"{error} -s shows its recorded summary.") from None
    layout, reason = tensor.layout, str(error)
    note = f"This is the recorded summary{' of the whole tensor' * is_sliced}."
    note = f" {note}" * bool(tensor.summary or tensor.health)
    why = Paragraph([Phrase(reason[0].upper() + reason[1:], "warn"), note])
    data = _identity(cursor, tensor) | {
        "dtype": layout.dtype or None,
        "shape": known_shape(layout),
        "values": None,
        "why_no_values": reason,
        "summary": cells.known_data(tensor.summary, tensor.health),
    }
    position = dumps.position_note(cursor, tensor)
    heading = Section("", [_heading(cursor, tensor, "", layout.shape), *position, why])
    if tensor.summary is None:
        told = [
            Paragraph(Phrase(dumps.counts(h), cells.tone(tensor))) for h in [tensor.health] if h
        ]
        return View(data, [heading, *told], _menu(cursor, tensor))
    dtype = NUMPY_DTYPES.get(layout.dtype, NUMPY_DTYPES["float64"])
    tables = display.summary_tables(tensor.summary, dtype, tone(tensor))
    return View(data, [heading, *tables], _menu(cursor, tensor))


def _identity(cursor: Cursor, tensor: Tensor) -> dict[str, Any]:
    shape = known_shape(tensor.layout)
    return {"name": tensor.name, "step": cursor.index.number, "whole_shape": shape}


def _heading(cursor: Cursor, tensor: Tensor, slice_text: str, shape: tuple[int, ...]) -> ViewPart:
    links, node, layout = cursor.links, tensor.node, tensor.layout
    whole = f" of {wording.index(layout.shape)}" if slice_text else ""
    sizes = cells.shape(layout) if known_shape(layout) is None else wording.index(shape)
    text: list[str | Phrase] = [
        links.node(node.name, "strong")._replace(text=tensor.name),
        Phrase(slice_text, "strong"),
        f"  {layout.dtype} {sizes}{whole}".rstrip() + "  ",
        Phrase(f"step {cursor.index.number}", "faint"),
    ]
    place = cells.place_link(links, node)
    if node.kind is not Kind.LEAF and isinstance(place, Phrase):
        text += [Phrase(", ", "faint"), place._replace(style="faint")]
    return Paragraph(text)


def _menu(cursor: Cursor, tensor: Tensor, slice_text: str = "") -> list[Phrase]:
    menu = [item for item in cursor.links.menu(tensor.node, tensor) if item.text != "values"]
    compare = Phrase(
        "compare", "", cursor.links.command("compare", target=tensor.name + slice_text)
    )
    return [compare] * sides.may_have_previous(cursor, tensor) + menu
