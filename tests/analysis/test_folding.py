"""A step's groups and wires: in small cases, and in seeded random steps."""

import random

import pytest

from tdbg.analysis.folding.tree import MOST_ITEMS, Group, Tree
from tdbg.analysis.folding.unfolding import MOST_SHOWN, Unfolding
from tdbg.analysis.folding.wiring import Wiring
from tdbg.analysis.index import StepIndex
from tdbg.model.graph import Block, Node, Step, Tensor
from tdbg.model.layout import Layout
from tdbg.model.op import Kind, Site, Stage, Trait
from tdbg.model.summary import Summary, row_of_number

SEEDS = range(25)
# Some begin like others, and some hold the marks that keys are made with.
MODULES = ("a", "ab", "0", "1", "a,b", "a@2", "a:1-25", "x/y", "ü")
FINITE, NAN = (Summary.unpack(row_of_number(x)) for x in (1.0, float("nan")))


class Program:
    def __init__(self):
        self.block = Block(0, 0)

    def op(self, scope, *inputs, stage=Stage.FORWARD, kind=Kind.COMPUTE, outputs=(FINITE,)):
        block, site = self.block, Site("op", "op", kind, Trait.NONE, (), scope, (), ())
        block.nodes.append(node := Node(block, len(block.nodes), site, stage, [], {}, [*inputs]))
        for slot, summary in enumerate(outputs):
            at = len(block.tensors)
            node.outputs.append(Tensor(node, slot, at, at, Layout("float32", ()), summary))
            block.tensors.append(node.outputs[-1])
        return node

    def chain(self, *scopes):
        for scope in scopes:
            self.op(scope, *self.block.tensors[-1:])
        return self

    def tree(self):
        return Tree(StepIndex(Step(0, [self.block])))


def random_program(seed):
    rng, program, path = random.Random(seed), Program(), []
    size, restlessness = rng.choice([1, 10, 100, 700, 1500]), rng.choice([0, 0.02, 0.3, 0.9])
    tensors = program.block.tensors
    for stage in sorted(rng.choices(list(Stage), [1, 1, 9, 9, 1, 3], k=size)):
        if rng.random() < restlessness:
            path = path[: rng.randrange(4)] + rng.choices(MODULES, k=rng.randrange(3))
        if rng.random() < 0.1:
            program.op("", stage=stage, kind=Kind.LEAF)
        near = tensors[-rng.choice([3, 3, 3, size]) :]
        inputs = rng.choices(near, k=rng.randrange(4)) if near else []
        outputs = rng.choices([FINITE, NAN, None], [8, 1, 1], k=rng.choice([0, 1, 1, 1, 3]))
        for tensor in program.op(".".join(path), *inputs, stage=stage, outputs=outputs).outputs:
            tensor.deliberate = rng.random() < 0.2
    return program


def random_unfolding(seed):
    tree = random_program(seed).tree()
    unfolding, groups = Unfolding(tree), tree.groups
    for group in random.Random(seed).choices(groups, k=seed):
        unfolding.open(group)
    return unfolding


def nodes_in(item):
    return [n for each in item.items for n in nodes_in(each)] if isinstance(item, Group) else [item]


def is_bookkeeping(node):
    return node.stage is Stage.BACKWARD and not node.site.scope


def outline(tree, item):
    if isinstance(item, Group):
        return {tree.label(item): [outline(tree, each) for each in item.items]}
    return tree.label(item)


def outline_of(*scopes):
    tree = Program().chain(*scopes).tree()
    return outline(tree, tree.group("forward"))["forward"]


def test_ops_fold_into_their_modules_and_lose_the_name_of_those():
    assert outline_of("", "net.a", "net.a", "net", "net.ab", "net.ab") == [
        "op_1",
        {"net": [{"a": ["op_1", "op_2"]}, "op_1", {"ab": ["op_1", "op_2"]}]},
    ]


def test_a_module_with_one_item_is_replaced_by_that():
    assert outline_of("net.act", "deep.down.fc", "deep.down.fc") == [
        "net.act/op_1",
        {"deep.down.fc": ["op_1", "op_2"]},
    ]


def test_an_index_keeps_the_name_of_its_list():
    assert outline_of("h.0", "h.0", "h.1", "h.1") == [
        {"h": [{"h.0": ["op_1", "op_2"]}, {"h.1": ["op_1", "op_2"]}]}
    ]


def test_each_call_of_a_module_is_a_group():
    assert outline_of("cell", "cell", "", "cell", "cell") == [
        {"cell": ["op_1", "op_2"]},
        "op_1",
        {"cell (2)": ["op_3", "op_4"]},
    ]


def test_a_weight_lies_with_the_first_op_that_takes_it():
    program = Program()
    weight, unused = (program.op("", kind=Kind.LEAF) for _ in range(2))
    program.op("fc", *weight.outputs)
    program.op("", *weight.outputs, stage=Stage.OPTIMIZER)
    tree = program.tree()
    assert tree.holder(weight).key == "forward/fc"
    assert tree.holder(unused).key == "forward"


def test_storing_a_gradient_does_not_split_a_module_in_two():
    program = Program()
    summed = program.op("")
    for scope in ("net.b", "", "net.a", "", ""):
        last = program.op(scope, stage=Stage.BACKWARD)
    last.forward = summed
    tree = program.tree()
    assert outline(tree, tree.group("backward"))["backward"] == [
        {"net": [{"b": ["op_1", "op_1"]}, {"a": ["op_1", "op_2"]}]},
        "op_3",
    ]


def test_many_modules_fold_into_runs_apart_from_the_ops_around_them():
    shown = outline_of(*[""] * 40, *(str(number // 2) for number in range(100)))
    assert [name for (name,) in shown] == ["op_1 … op_40", "0 … 24", "25 … 49"]


def test_a_long_loop_folds_into_runs_that_are_named_by_their_ends():
    tree = Program().chain(*[""] * 1030).tree()
    runs = tree.group("forward").items
    assert [*map(tree.label, runs)] == ["op_1 … op_500", "op_501 … op_1000", "op_1001 … op_1030"]
    assert [*map(tree.label, runs[1].items[:2])] == ["op_501 … op_525", "op_526 … op_550"]


def test_the_modules_in_a_long_group_stay_in_sight_between_its_runs():
    shown = outline_of(*[""] * 40, "fc", "fc", *[""] * 40)
    assert [name for (name,) in shown] == ["op_1 … op_40", "fc", "op_41 … op_80"]


def test_a_step_opens_at_the_module_that_holds_most_of_it():
    unfolding = Unfolding(Program().chain(*["net.a"] * 3, *["net.b"] * 3, "loss", "loss").tree())
    unfolding.open_at_first([])
    assert [group.key for group in unfolding.opened] == ["forward", "forward/net"]


def test_of_a_long_path_both_ends_are_shown_at_first():
    tree = Program().chain(*[""] * 3000).tree()
    unfolding = Unfolding(tree)
    unfolding.open_at_first(tree.nodes[700:])
    shown = list(unfolding.shown())
    assert {tree.nodes[700], tree.nodes[701], tree.nodes[-1]} <= set(shown)
    assert len(shown) <= MOST_SHOWN


def test_a_group_that_has_no_room_stays_folded():
    tree = Program().chain(*[""] * 500).tree()
    unfolding, runs = Unfolding(tree), tree.group("forward").items
    assert [unfolding.open(run) for run in runs] == [True] * 11 + [False] * 9
    assert len(list(unfolding.shown())) == 1 + 20 + 11 * 25
    assert unfolding.open(runs[0])


@pytest.mark.parametrize("seed", SEEDS)
def test_the_groups_hold_each_node_once_and_none_is_crowded(seed):
    program = random_program(seed)
    tree = program.tree()
    assert [node for phase in tree.phases for node in nodes_in(phase)] == tree.nodes
    assert sorted(tree.nodes, key=lambda node: node.position) == program.block.nodes
    assert all(tree.holder(node) and tree.nodes[tree.span(node)[0]] is node for node in tree.nodes)
    for group in tree.groups:
        assert 1 + (group.kind != "phase") <= len(group.items) <= MOST_ITEMS
        assert tree.nodes[group.start : group.stop] == nodes_in(group)
        assert all(tree.holder(item) is group and tree.label(item) for item in group.items)
        ops = [n for n in nodes_in(group) if n.kind is not Kind.LEAF and not is_bookkeeping(n)]
        assert not group.scope or all(f"{n.site.scope}.".startswith(f"{group.scope}.") for n in ops)


@pytest.mark.parametrize("seed", SEEDS)
def test_each_group_has_a_key_of_its_own_that_the_same_ops_give_again(seed):
    tree, again = (random_program(seed).tree() for _ in range(2))
    inner = [item for group in tree.groups for item in group.items]
    groups = [*tree.phases, *(item for item in inner if isinstance(item, Group))]
    assert all(tree.group(group.key) is group and "," not in group.key for group in groups)
    assert [(g.key, g.start, g.stop) for g in tree.groups] == [
        (g.key, g.start, g.stop) for g in again.groups
    ]


@pytest.mark.parametrize("seed", SEEDS)
def test_what_is_shown_covers_the_step_within_the_limit(seed):
    unfolding = random_unfolding(seed)
    shown = list(unfolding.shown())
    ends = [item for item in shown if item not in unfolding.opened]
    assert [node for end in ends for node in nodes_in(end)] == unfolding.tree.nodes
    assert set(unfolding.opened) <= set(shown)
    assert len(shown) <= MOST_SHOWN


@pytest.mark.parametrize("seed", SEEDS)
def test_any_node_can_be_revealed(seed):
    tree = random_program(seed).tree()
    for node in random.Random(seed).choices(tree.nodes, k=10):
        unfolding = Unfolding(tree)
        assert unfolding.reveal(node, limit=0)
        assert node in list(unfolding.shown())


@pytest.mark.parametrize("seed", SEEDS)
def test_wires_count_the_tensors_that_pass_from_box_to_box(seed):
    unfolding = random_unfolding(seed)
    tree, passed = unfolding.tree, {}
    ends = [item for item in unfolding.shown() if item not in unfolding.opened]
    box = {node: at for at, end in enumerate(ends) for node in nodes_in(end)}
    for node in tree.nodes:
        for tensor in node.inputs:
            if box[tensor.node] != box[node]:
                passed.setdefault((box[tensor.node], box[node]), set()).add(tensor)
    wires = Wiring(tree).between([tree.span(end)[0] for end in ends])
    assert wires == [
        (*pair, len(tensors), any(tensor.is_suspect for tensor in tensors))
        for pair, tensors in sorted(passed.items())
    ]
    assert all(wire.source < wire.target for wire in wires)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_group_knows_what_it_takes_and_gives_and_which_nodes_are_not_finite(seed):
    tree = random_program(seed).tree()
    wiring = Wiring(tree)
    suspects = [node for node in tree.nodes if any(each.is_suspect for each in node.outputs)]
    assert [tree.nodes[at] for at in wiring.suspects] == suspects
    for group in random.Random(seed).choices(tree.groups, k=5):
        inside = set(nodes_in(group))
        taken, given = wiring.crossing(group.start, group.stop)
        uses = [(tensor, node) for node in tree.nodes for tensor in node.inputs]
        assert set(taken) == {t for t, n in uses if n in inside and t.node not in inside}
        assert set(given) == {t for t, n in uses if n not in inside and t.node in inside}
