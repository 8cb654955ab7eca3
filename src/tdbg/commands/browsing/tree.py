"""`tree`: the modules, with their health."""

from __future__ import annotations

import re
from typing import Any

from tdbg.analysis import wording
from tdbg.analysis.figures import health
from tdbg.analysis.figures.health import ModuleHealth
from tdbg.analysis.index import enclosing
from tdbg.commands import cells, groups
from tdbg.commands.arguments import PLACE, positive, scope_names
from tdbg.commands.browsing.outline import Outline
from tdbg.commands.command import Argument, command
from tdbg.commands.cursor import Cursor
from tdbg.commands.links import Links
from tdbg.commands.suggest import hint
from tdbg.commands.views import Column, Lazy, Phrase, Text, View
from tdbg.errors import UsageError
from tdbg.model.dumped import DumpedTensor
from tdbg.model.graph import Tensor
from tdbg.watching.roster import weights_of

_COLUMNS = [
    Column("module", 0, narrowest=24),
    Column("ops", 0, is_number=True, rank=3),
    Column("weights", 0, is_number=True, rank=4),
    Column("max |out|", 0, is_number=True, rank=1),
    Column("grad norm", 0, is_number=True, rank=2),
    Column("health", 0),
]


@command(
    "tree",
    group=groups.GRAPH,
    arguments=[
        Argument("-d", "--depth", value="N", parse=positive, help="go only this deep"),
        *PLACE,
        Argument(
            "scope", value="SCOPE", count="optional", complete=scope_names, help="only this module"
        ),
    ],
    examples=[("tree -d 1", "the outermost modules")],
)
def tree(cursor: Cursor, depth: int | None, scope: str | None) -> View:
    """Show the modules, and in which of them values are not finite.

    A module's figures include those in it: its ops, forward and backward, the elements of its
    weights, the largest magnitude in its last result, and the norm of its gradients. Buffers and
    the optimizer's state are no weights, and masks are no faults.
    """
    index, links = cursor.index, cursor.links
    modules = modules_of(cursor)
    if (root := modules.get(scope or "")) is None:
        near = hint(scope or "", modules, "`tree` lists them.")
        raise UsageError(f"step {index.number} has no module {scope!r}.{near}")
    outline = Outline(root, lambda m: m.children, lambda m: m, depth or len(modules))
    origin = origin_in_step(cursor)

    def row(at: int) -> list[Text]:
        module = root if at < 0 else outline.items[at]
        label = module.scope.rpartition(".")[2] if at >= 0 else scope or f"step {index.number}"
        link = _name(links, module, label)
        name: Text = link if at < 0 else [outline.guides(at), link]
        return [name, *_figures(links, module), health_in_words(links, module, origin)]

    rows = Lazy(range(-1, len(outline)), row)
    data = {"step": index.number, "modules": Lazy([root, *outline.items], _data)}
    return View(data, [*cells.unread_note(index.tensors), cells.listing(_COLUMNS, rows)])


def modules_of(cursor: Cursor) -> dict[str, ModuleHealth]:
    index = cursor.index
    return health.modules(index, weights_of(index.step, frozenset(cursor.part.status.buffers)))


def origin_in_step(cursor: Cursor) -> Tensor | None:
    index, verdict = cursor.index, cursor.verdict
    if verdict is None or verdict.recorded_step != index.number:
        return None
    return index.step.tensors.get(verdict.origin.tensor)


def _name(links: Links, module: ModuleHealth, label: str) -> Phrase:
    scope = re.escape(module.scope)
    if isinstance(module.output, DumpedTensor):  # TensorFlow has slashes between its scopes.
        scope = scope.replace(r"\.", "[./]")
    options = ["-n", f"(^|/){scope}[./]"] if module.scope else []
    return Phrase(label, "strong" if module.children else "", links.command("lt", *options))


def _figures(links: Links, module: ModuleHealth) -> list[Text]:
    ops = Phrase(f"{module.ops:,}", "", links.command("ir", target=module.scope or None))
    output: Text = ""
    if (last := module.output) is not None and (summary := last.summary) is not None:
        is_all_bad = summary.nonfinite == summary.count > 0
        text = wording.bad_kinds(summary) if is_all_bad else wording.figure(summary.magnitude)
        output = links.tensor(last.name)._replace(text=text)
    return [
        ops if module.ops else "",
        f"{module.weights:,}" if module.weights else "",
        output,
        "" if module.gradient_norm is None else wording.figure(module.gradient_norm),
    ]


def health_in_words(links: Links, module: ModuleHealth, origin: Tensor | None) -> Phrase:
    def about(tensor: Tensor, text: str) -> str:
        return text.format(cells.bad_kind(tensor))

    if origin is not None and module.scope in enclosing(origin.node.site.scope):
        is_own = module.scope == origin.node.site.scope
        text = about(origin, "{} born here" if is_own else "{} born inside")
        return Phrase(text, "bad", links.command("why"))
    if (made := module.first_made) is not None:
        text = about(made, f"makes {{}} in {made.node.phase}")
        return Phrase(text, "bad", links.command("why", target=made.name))
    if first := next(iter(module.first_bad.values()), None):
        text = about(first, f"{{}} in {', '.join(module.first_bad)}")
        return Phrase(text, "warn", links.command("why", target=first.name))
    return Phrase("ok", "good") if module.is_known else Phrase("not known", "faint")


def _data(module: ModuleHealth) -> dict[str, Any]:
    return {
        "scope": module.scope,
        "ops": module.ops,
        "weights": module.weights,
        "output": module.output and module.output.name,
        "gradient_norm": module.gradient_norm,
        "first_nonfinite": {phase: tensor.name for phase, tensor in module.first_bad.items()},
        "makes": module.first_made and module.first_made.name,
    }
