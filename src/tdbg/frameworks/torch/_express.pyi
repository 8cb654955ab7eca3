from collections.abc import Sequence
from typing import Any

from tdbg.frameworks.torch.observer import Call, Observer
from tdbg.frameworks.torch.ops import OpSpec

class Express:
    def __init__(self, observer: Observer) -> None: ...
    def begin(self, spec: OpSpec, args: Sequence[Any], kwargs: dict[str, Any]) -> Call: ...
    def end(self, call: Call, result: Any) -> None: ...
