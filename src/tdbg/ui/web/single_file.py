"""The overview and the tensors on the path of the harm, as one HTML file that needs no server."""

from __future__ import annotations

import base64
import html
import io
import json
import posixpath
import re

import numpy as np

from tdbg.analysis.arrays import scans
from tdbg.analysis.elements import unravel
from tdbg.analysis.figures.layer_map import STATISTICS
from tdbg.analysis.figures.rank_map import FIGURES
from tdbg.commands import cells
from tdbg.commands.cursor import Cursor
from tdbg.commands.reporting.report import verdict_view
from tdbg.errors import UsageError
from tdbg.model.graph import Tensor
from tdbg.recording import folder
from tdbg.ui import plain
from tdbg.ui.json import strict
from tdbg.ui.web import encoding, overview
from tdbg.ui.web.outputs import Json, Output, visible
from tdbg.ui.web.static_files import STATIC, styles

_ENTRY = "single_file.js"
_STYLES = (
    "base.css",
    "parts.css",
    "pages/overview.css",
    "overview/rank_map.css",
    "single_file.css",
)
_IMPORT = re.compile(r'^(import .*? from ")(\.[^"]+)(";)$', re.MULTILINE | re.DOTALL)
_ROWS, _COLUMNS = 10, 12
_PAGE = """\
<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; \
script-src 'unsafe-inline' data:; style-src 'unsafe-inline'; img-src data:">
<title>{title}</title>
<link rel="icon" href="data:,">
<style>{styles}</style>
<script type="importmap">{modules}</script>
<script type="application/json" id="data">{data}</script>
<script type="module">import "tdbg/{entry}";</script>
</head>
<body>
<pre id="text">{text}</pre>
</body>
</html>
"""


def page(cursor: Cursor) -> str:
    """Where scripts do not run, as in a mail's preview, it shows the report as text."""
    title, text = visible(folder.shown(cursor.job.path)), io.StringIO()
    plain.show(verdict_view(cursor.job, full=False), text)
    step = cursor.first_step if cursor.job.part and cursor.job.part.kept_steps else None
    subjects = () if step is None else ("gradient", "weight")
    has_ranks = cursor.rank is not None and cursor.job.alone is None
    data = {
        "title": title,
        "overview": overview.data(cursor, lambda view: Output(0, "", view, 100, step)),
        "layers": {
            subject: {each: overview.layers(cursor, subject, each) for each in STATISTICS}
            for subject in subjects
        },
        "tensors": [_tensor(cursor, tensor) for tensor in overview.path_tensors(cursor)],
        "ranks": {each: overview.rank_map(cursor, each) for each in FIGURES} if has_ranks else None,
    }
    return _PAGE.format(
        title=html.escape(f"{title} · tdbg report"),
        styles=styles(_STYLES),
        modules=json.dumps({"imports": _modules(_ENTRY, {})}),
        data=encoding.for_page(strict(data)).replace("<", "\\u003c"),
        entry=_ENTRY,
        text=html.escape(text.getvalue()),
    )


def _modules(name: str, found: dict[str, str]) -> dict[str, str]:
    """A module and those that it imports, as data URLs, from which no relative path leads."""

    def by_name(match: re.Match[str]) -> str:
        imported = posixpath.normpath(posixpath.join(posixpath.dirname(name), match[2]))
        _modules(imported, found)
        return f"{match[1]}tdbg/{imported}{match[3]}"

    if (key := f"tdbg/{name}") not in found:
        found[key] = ""
        source = _IMPORT.sub(by_name, (STATIC / name).read_text("utf-8"))
        found[key] = f"data:text/javascript;base64,{base64.b64encode(source.encode()).decode()}"
    return found


def _tensor(cursor: Cursor, tensor: Tensor) -> Json:
    facts = {
        "name": tensor.name,
        "step": tensor.node.block.step,
        "layout": str(tensor.layout),
        "summary": cells.summary_data(tensor.summary),
    }
    try:
        return facts | _window(cursor, tensor)
    except UsageError as error:
        return facts | {"reason": str(error)}


def _window(cursor: Cursor, tensor: Tensor) -> Json:
    """The last two dimensions, around the first bad element."""
    array = cursor.array(tensor)
    if tensor.summary is None or not array.size:
        raise UsageError("it has no elements to show.")
    at = unravel(scans.first_bad(array, tensor.summary) or 0, array.shape)
    fixed, plane = at[:-2], np.atleast_2d(array[at[:-2]])
    starts = [
        max(min(index - most // 4, size - most), 0)
        for index, size, most in zip((0, 0, *at)[-2:], plane.shape, (_ROWS, _COLUMNS), strict=True)
    ]
    window = plane[starts[0] : starts[0] + _ROWS, starts[1] : starts[1] + _COLUMNS]
    return {"fixed": fixed, "rank": array.ndim, "starts": starts, "values": scans.real(window)}
