"""Module scopes, the names of weights, and the calls of the model."""

from __future__ import annotations

import functools
import heapq
import sys
import weakref
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import nn
from torch.nn.modules import module as module_hooks

from tdbg.capture.judge import Watched
from tdbg.capture.log import UNREAD, ModelCall
from tdbg.capture.weak import dropping
from tdbg.frameworks import keras_names
from tdbg.frameworks.namespaces import global_variables
from tdbg.frameworks.torch import internals, interrupts, wrappers
from tdbg.frameworks.torch.calls import BACKWARD
from tdbg.frameworks.torch.hooks import Hooks
from tdbg.frameworks.torch.observer import Observer
from tdbg.frameworks.torch.ops import tensors_in
from tdbg.model.conduct import Pass
from tdbg.model.location import Stack
from tdbg.model.outcome import HarmKind

_Children = list[tuple[str, nn.Module]]

# The attributes by which `torch.compile` and other wrappers hold a module. Names leave them out.
_WRAPPED = ("_orig_mod", "_checkpoint_wrapped_module", "_fsdp_wrapped_module")
_MOST_MODELS = 32  # whose weights are counted. A program may keep each old copy of its model.


class _Root:
    """A module that is part of no other. Its prefix is empty unless its names were taken."""

    def __init__(self, module: nn.Module, prefix: str) -> None:
        self.module = weakref.ref(module)
        self.prefix = prefix
        self.takes_part = _is_model(module)  # as against a metric, whose buffers may well be NaN
        self.serial = -1  # the block in which its tensors were last read
        self.names: dict[int, str] = {}  # by id of the tensor
        self.aliases: dict[str, str] = {}  # the other names of tied weights, and their first


class Modules:
    def __init__(self, observer: Observer, hooks: Hooks) -> None:
        self._observer, self._recorder, self._hooks = observer, observer.recorder, hooks
        self._local, self._timeline = observer.local, observer.recorder.timeline
        self._roots: list[_Root] = []
        self._all_names: tuple[list[Mapping[int, str]], dict[int, str]] = [], {}  # apart, joined
        # By id of the module. An entry holds the weak reference whose callback removes it.
        self._paths: dict[int, tuple[str, _Root, Any]] = {}
        self._parents: dict[int, tuple[weakref.ref[nn.Module], Any]] = {}
        self._calls: dict[int, tuple[int, int, bool]] = {}  # by thread: serial, node, has gradient

    def install(self) -> None:
        # Global hooks, because hooks on a module turn off the fast paths of some modules.
        for handle in (
            module_hooks.register_module_forward_pre_hook(self._before_forward),
            module_hooks.register_module_forward_hook(
                self._after_forward, with_kwargs=True, always_call=True
            ),
            module_hooks.register_module_module_registration_hook(self._on_registration),
            module_hooks.register_module_buffer_registration_hook(self._on_new_buffer),
        ):
            self._hooks.on_removal(handle.remove)

    def names(self) -> Mapping[int, str]:
        apart: list[Mapping[int, str]] = [root.names for root in self._live_roots() if root.names]
        if len(apart) == 1:
            return apart[0]
        joined = self._all_names[1]
        if apart != self._all_names[0]:  # That is quick, as only the models in use have new ones.
            joined = {key: name for names in apart for key, name in names.items()}
        self._all_names = apart, joined
        return joined

    def roots(self) -> list[nn.Module | None]:
        return [root.module() for root in self._roots]

    def state(self, stack: Stack) -> list[Watched]:
        watched = (root for root in self._live_roots() if root.takes_part)
        return [
            item
            for root in watched
            for item in self._read(root, _named_modules(root.module(), root.prefix), stack)
        ]

    def weights(self) -> dict[int, tuple[torch.Tensor, nn.Module, int]]:
        """Those of the models that were last called, by id, with their module and model's id."""
        roots = [root for root in self._live_roots() if root.names]
        since = min(heapq.nlargest(_MOST_MODELS, (root.serial for root in roots)), default=0)
        return {
            id(weight): (weight, child, id(root))
            for root in roots
            if root.serial >= since
            for _, child in _named_modules(root.module(), "")
            for kind, _, weight in _tensors([("", child)])
            if kind == "weight"
        }

    def name_from_globals(self, weight: torch.Tensor, stack: Stack) -> str | None:
        """A name for a weight of no module that was called, from the program's variables."""
        for name, value in global_variables():
            if value is weight:
                return name
            is_module = issubclass(type(value), nn.Module) and id(value) not in self._paths
            if is_module and any(weight is other for other in value.parameters()):
                return self._adopt(value, stack).names.get(id(weight))
        return None

    def _on_registration(self, parent: nn.Module, name: str, child: nn.Module | None) -> None:
        if child is not None and not internals.is_compiling():
            key, parents = id(child), self._parents
            if key not in parents or parents[key][0]() is None:
                parents[key] = weakref.ref(parent), dropping(child, parents, key)

    def _on_new_buffer(self, module: nn.Module, name: str, buffer: torch.Tensor | None) -> None:
        """Light mode reads what is written into a buffer, but this takes a buffer's place."""
        if not internals.is_compiling() and buffer is not None and self._timeline.log.is_light:
            self._hooks.safely(lambda: self._observer.read(buffer, self._recorder.stacks.here()))

    def _before_forward(self, module: nn.Module, args: tuple[Any, ...]) -> None:
        if internals.is_compiling():
            return
        thread, known = self._local.state, self._paths.get(id(module))
        if thread.modules and known is not None and known[1].module() is module:
            self._hooks.safely(interrupts.leave_ended_calls, thread)
        # A layer in a plain list is a root of its own, though it is called within the model.
        if known is None or not thread.modules or known[1].serial != self._timeline.log.serial:
            self._hooks.safely(self._enter, module, args)
            known = self._paths.get(id(module))
        thread.modules.append((id(module), thread.scope))
        if known is not None and known[0]:
            thread.scope = known[0]

    def _after_forward(self, module: nn.Module, args: tuple[Any, ...], *rest: Any) -> None:
        """`rest` is the named arguments and the output, or only the output if the call raised."""
        if internals.is_compiling():
            return
        thread = self._local.state
        # An interrupt skips this hook, and may have left inner calls on the stack.
        for depth in range(len(thread.modules) - 1, -1, -1):
            if thread.modules[depth][0] == id(module):
                thread.scope = thread.modules[depth][1]
                del thread.modules[depth:]
                is_model = not depth and id(thread) in self._calls
                if is_model or isinstance(rest[-1], tuple | list | dict):
                    self._hooks.safely(self._note_offered, rest[-1], is_model)
                if is_model:
                    self._hooks.safely(self._leave, module, args, *rest[-2:])
                return

    def _enter(self, module: nn.Module, args: tuple[Any, ...]) -> None:
        thread, recorder = self._local.state, self._recorder
        if internals.is_jit_tracing() or keras_names.is_inferring_shapes():
            return
        stack = recorder.stacks.here()
        in_backward = thread.stage == BACKWARD or internals.current_autograd_node() is not None
        is_model = not thread.modules and not in_backward and _is_model(module)
        if is_model:
            thread.begin_computing()
            interrupts.leave_ended_update(thread)
            has_gradient = torch.is_grad_enabled()
            parent = self._parent(module)
            is_whole = parent is None or wrappers.is_data_parallel(parent)
            recorder.model_call_begins(stack, has_gradient=has_gradient, is_whole=is_whole)
        if (known := self._paths.get(id(module))) and known[1].module() is None:
            self._forget_paths(known[1])  # It has outlived the model that it was a part of.
        if id(module) not in self._paths and (_is_model(module) or not thread.modules):
            self._adopt(module, stack)
        if id(module) in self._paths and self._paths[id(module)][1].serial != recorder.log.serial:
            self._refresh(self._paths[id(module)][1], stack)
        if id(module) in self._paths and recorder.is_in_forward_pass and torch.is_grad_enabled():
            self._paths[id(module)][1].takes_part = True
        if is_model:
            log = recorder.log
            self._calls[id(thread)] = log.serial, len(log.sites), has_gradient

    def _note_offered(self, output: Any, is_model: bool) -> None:
        """A caller may well use only some of the tensors that it is given."""
        items = [*output.values()] if isinstance(output, dict) else output
        tensors = list(tensors_in(items)) or internals.tensors_of(getattr(output, "__dict__", ()))
        if is_model or len(tensors) > 1:
            values = filter(None, map(self._observer.tracker.peek, tensors))
            self._recorder.timeline.conduct.offered.update(value.buffer for value in values)

    def _leave(
        self, module: nn.Module, args: tuple[Any, ...], named: Any, output: Any = None
    ) -> None:
        recorder, log = self._recorder, self._recorder.log
        serial, first, has_gradient = self._calls.pop(id(self._local.state))
        nodes = range(first if serial == log.serial else 0, len(log.sites))
        given = next(
            tensors_in([*args, *(named.values() if isinstance(named, dict) else ())]), None
        )
        shape = () if given is None else self._observer.tracker.locate(given)[1].shape
        log.batches.append((nodes.start, shape[0] if shape else 0))
        stack, tensors = recorder.stacks.here(), []
        batch = None if given is None else self._observer.tracker.peek(given)
        if given is not None and batch is not None and batch.row is UNREAD:
            batch = self._observer.read(given, stack)
        call = Pass(nodes, stack, has_gradient, not module.training, batch)
        recorder.timeline.conduct.passes.append(call)
        if not has_gradient or not recorder.steps.is_training:
            tensors = internals.tensors_of(output)
        values = [self._observer.read(internals.unwrapped(tensor), stack) for tensor in tensors]
        recorder.model_call_ended(stack, ModelCall(nodes, has_gradient), values)

    def _adopt(self, module: nn.Module, stack: Stack) -> _Root:
        """Name a module after its outermost parent, whether or not that is ever called."""
        chain = [module]
        while (parent := self._parent(chain[-1])) is not None and all(
            parent is not m for m in chain
        ):
            chain.append(parent)
        inner = chain[-1].module if wrappers.is_data_parallel(chain[-1]) else None
        if id(chain[-1]) not in self._paths and id(inner) in self._paths:  # It has been wrapped.
            self._note_path(chain[-1], *self._paths[id(inner)][:2])
        if id(chain[-1]) in self._paths:  # It has gained a child.
            root = self._paths[id(chain[-1])][1]
            self._refresh(root, stack)
            return root
        if not self._recorder.has_seen_optimizer_step:
            self._forget_parts_of(chain[-1])
        root = _Root(chain[-1], "")
        taken = set(self.names().values())
        if any(name in taken for _, name, _ in _tensors(_named_modules(chain[-1], ""))):
            root.prefix = self._free_prefix(chain[-1])
        self._roots = [*self._live_roots(), root]
        self._refresh(root, stack, is_new=True)
        return root

    def _forget_parts_of(self, whole: nn.Module) -> None:
        """A part may be called before the whole is built, as a backbone is to learn its width."""
        parts = {id(part) for part in whole.modules()}
        for inner in [root for root in self._live_roots() if id(root.module()) in parts]:
            self._roots.remove(inner)
            for name in (*inner.names.values(), *inner.aliases):
                self._recorder.log.named.pop(name, None)
            self._forget_paths(inner)

    def _forget_paths(self, of: _Root) -> None:
        for key, (_, root, _) in list(self._paths.items()):
            if root is of:
                self._paths.pop(key, None)

    def _parent(self, module: nn.Module) -> nn.Module | None:
        parent = self._parents[id(module)][0]() if id(module) in self._parents else None
        is_parent = parent is not None and any(module is child for child in parent.children())
        return parent if is_parent else None

    def _free_prefix(self, module: nn.Module) -> str:
        variables = (name for name, value in global_variables() if value is module)
        stem = prefix = next(variables, type(module).__name__)
        taken, count = {root.prefix for root in self._live_roots()}, 1
        while prefix in taken:
            count += 1
            prefix = f"{stem}_{count}"
        return prefix

    def _refresh(self, root: _Root, stack: Stack, *, is_new: bool = False) -> None:
        module, paths = root.module(), self._paths
        if module is None:
            return
        root.serial = self._recorder.log.serial
        children = _named_modules(module, root.prefix)
        for path, child in children:
            if id(child) not in paths:
                self._note_path(child, path, root)
        self._recorder.see(self._read(root, children, stack), is_new=is_new)
        named = self._recorder.log.named
        for alias, name in root.aliases.items():
            named.setdefault(alias, named[name])

    def _note_path(self, module: nn.Module, path: str, root: _Root) -> None:
        self._paths[id(module)] = _interned(path), root, dropping(module, self._paths, id(module))

    def _read(self, root: _Root, children: _Children, stack: Stack) -> list[Watched]:
        root.names, root.aliases = {}, {}
        kinds, tensors = [], []
        for kind, name, tensor in _tensors(children):
            if id(tensor) not in root.names:
                root.names[id(tensor)] = name
                kinds.append(kind)
                tensors.append(tensor)
            else:
                root.aliases[name] = root.names[id(tensor)]
        values = self._observer.quickly.read_weights(tensors, stack)
        return list(zip(kinds, root.names.values(), values, strict=True))

    def _live_roots(self) -> list[_Root]:
        return [root for root in self._roots if root.module() is not None]


@functools.lru_cache(maxsize=100_000)
def _interned(path: str) -> str:
    """The shortcuts know a scope by its address, and a program may build a model in each step."""
    return path


def _named_modules(module: nn.Module | None, prefix: str) -> _Children:
    if keras_names.is_layer(module):
        return list(keras_names.layers_in(module))
    children = [] if module is None else list(module.named_modules(prefix=prefix))
    for at, (path, child) in enumerate(children):
        if "_orig_mod" in path or "_wrapped_module" in path:
            children[at] = ".".join(p for p in path.split(".") if p not in _WRAPPED), child
    for path, child in children[:2]:  # It is outermost, or within `torch.compile`.
        if wrappers.is_data_parallel(child):
            return _without_attribute(children, path, "module")
    return children


def _without_attribute(children: _Children, owner: str, name: str) -> _Children:
    inner = f"{owner}.{name}." if owner else f"{name}."
    return [
        (
            f"{owner}.{path[len(inner) :]}".strip(".") if f"{path}.".startswith(inner) else path,
            child,
        )
        for path, child in children
    ]


def _tensors(children: _Children) -> Iterator[tuple[HarmKind, str, torch.Tensor]]:
    has_keras, has_shards = "keras" in sys.modules, bool(wrappers.gathered)
    for path, child in children:
        if has_keras and keras_names.is_layer(child):
            for variable in keras_names.own_variables(child):
                kind: HarmKind = "weight" if variable.trainable else "buffer"
                yield kind, keras_names.name_of(variable), variable._value
            continue
        stem = f"{path}." if path else ""
        for name, weight in child._parameters.items():
            if weight is not None:
                yield "weight", stem + name, wrappers.shard_of(weight) if has_shards else weight
        for name, buffer in child._buffers.items():
            if buffer is not None:
                yield "buffer", stem + name, buffer


def _is_model(module: nn.Module) -> bool:
    """As against a loss, a metric or a transform, which have no weights."""
    return next(module.parameters(), None) is not None


internals.hide_from_compiler(Modules._on_new_buffer)
internals.hide_from_compiler(Modules._before_forward)
internals.hide_from_compiler(Modules._after_forward)
