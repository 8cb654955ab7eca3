from collections.abc import Sequence
from typing import Any

import torch

from tdbg.capture.log import Value
from tdbg.frameworks.torch.calls import Call
from tdbg.frameworks.torch.observer import Observer
from tdbg.model.location import Stack

class Express:
    def __init__(self, observer: Observer) -> None: ...
    def begin(self, func: Any, types: Any, args: tuple[Any, ...], kwargs: Any) -> Call | None: ...
    def read_weights(self, tensors: Sequence[torch.Tensor], stack: Stack) -> list[Value]: ...
    def end(self, call: Call, result: Any) -> None: ...
