"""How the launcher's settings reach the processes below it: in the environment."""

from __future__ import annotations

import os

from tdbg.environment import RUN

_STARTUP = os.path.join(os.path.dirname(os.path.abspath(__file__)), "startup")


class Settings:
    """Plain strings, since each child reads them before it may import `json` or `pathlib`."""

    def __init__(self, folder: str, options_json: str, main_pid: int) -> None:
        self.folder = folder
        self.options_json = options_json
        self.main_pid = main_pid

    @classmethod
    def inherited(cls) -> Settings | None:
        if not os.environ.get(RUN):
            return None
        main_pid, options_json, folder = os.environ[RUN].split("|", 2)
        return cls(folder, options_json, int(main_pid))

    def variables(self) -> dict[str, str]:
        """What to add to the environment so that Python processes record themselves."""
        search_path = os.environ.get("PYTHONPATH")
        entries = search_path.split(os.pathsep) if search_path else []
        options = self.options_json.replace("|", r"\u007c")
        return {
            RUN: f"{self.main_pid}|{options}|{self.folder}",
            "PYTHONPATH": os.pathsep.join([_STARTUP, *(e for e in entries if e != _STARTUP)]),
        }
