"""A tensor without its graph, as a filter in the program is shown it."""

from __future__ import annotations

from dataclasses import astuple
from typing import Any, NamedTuple

from tdbg.model.graph import Block, Node, Tensor
from tdbg.model.layout import Layout
from tdbg.model.op import Kind, Site, Stage, Trait
from tdbg.model.summary import Summary


class NodeFacts(NamedTuple):
    name: str
    op: str
    scope: str
    kind: int
    stage: int
    step: int


def lone_tensor(name: str, layout: Layout, summary: Summary | None, made_by: NodeFacts) -> Tensor:
    site = Site(made_by.op, "", Kind(made_by.kind), Trait.NONE, (), made_by.scope, (), ())
    node = Node(
        Block(0, made_by.step), 0, site, Stage(made_by.stage), [], {}, [], name=made_by.name
    )
    node.outputs.append(Tensor(node, 0, 0, 0, layout, summary, name=name))
    return node.outputs[0]


def facts_of(tensor: Tensor) -> list[Any]:
    node, summary = tensor.node, tensor.summary and astuple(tensor.summary)
    made_by = NodeFacts(node.name, node.op, node.site.scope, node.kind, node.stage, node.block.step)
    return [tensor.name, tensor.layout.fields(), summary, made_by]


def tensor_of_facts(facts: list[Any]) -> Tensor:
    name, layout, summary, made_by = facts
    return lone_tensor(name, Layout(*layout), summary and Summary(*summary), NodeFacts(*made_by))
