"""Compiles the observer once for each PyTorch, and keeps it. This does not import PyTorch."""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import importlib.util
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Iterator
from pathlib import Path

from tdbg.environment import unrecorded
from tdbg.errors import EngineUnavailable
from tdbg.notices import say

_SOURCES = Path(__file__).with_name("csrc")
_PACKAGES = Path(__file__).parents[4]
# It takes this process's PyTorch and tdbg, and no module from the program's folder.
_TRIAL = f"""import sys
sys.path[:] = [path for path in sys.path if path] + sys.argv[1:3]
from {__package__} import trial
trial.main(sys.argv[3])"""
_MOST_SECONDS = 900
_LIBRARIES = ("c10", "torch_cpu", "torch_python")


def library() -> Path:
    """The observer for the PyTorch that this process would import. Raises EngineUnavailable."""
    if sys.platform != "linux":
        raise EngineUnavailable("it runs only on Linux")
    check_wanted()
    if importlib.util.find_spec(f"{__package__}._logger") is None:
        raise EngineUnavailable("tdbg was installed without a C compiler")
    torch = _torch_folder()
    try:
        entry = _folder() / f"observer-{_fingerprint(torch)}"
        if (found := _sound_library(entry)) is not None:
            return found
        entry.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with _alone(entry):
            return _sound_library(entry) or _build(torch, entry)
    except OSError as error:
        raise EngineUnavailable(
            f"{error.filename or 'its cache'} cannot be used ({error.strerror}). TDBG_CACHE_DIR "
            "moves the cache"
        ) from None


def check_wanted() -> None:
    if os.environ.get("TDBG_NO_KERNEL"):
        raise EngineUnavailable("TDBG_NO_KERNEL is set")


def _folder() -> Path:
    if given := os.environ.get("TDBG_CACHE_DIR"):
        return Path(given).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "tdbg"


def _torch_folder() -> Path:
    spec = getattr(sys.modules.get("torch"), "__spec__", None) or importlib.util.find_spec("torch")
    if spec is None or spec.origin is None:
        raise EngineUnavailable("PyTorch is not installed")
    return Path(spec.origin).parent


def _fingerprint(torch: Path) -> str:
    digest = hashlib.sha256(f"{sysconfig.get_config_var('SOABI')} {torch}".encode())
    for path in (torch / "version.py", *sorted(_SOURCES.iterdir())):
        digest.update(path.read_bytes())
    # A build from source keeps its version.
    sizes = [(torch / "lib" / f"lib{name}.so").stat().st_size for name in _LIBRARIES]
    digest.update(str(sizes).encode())
    return digest.hexdigest()[:16]


def _checksum(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()[:16]


def _sound_library(entry: Path) -> Path | None:
    """A library is named by its checksum, since loading a damaged one can crash the process."""
    for path in entry.parent.glob(f"{entry.name}-*.so"):
        with contextlib.suppress(FileNotFoundError):
            if path.name == f"{entry.name}-{_checksum(path)}.so":
                return path
            say(f"{path} is damaged, so it is not used.")
            path.unlink()
    return None


@contextlib.contextmanager
def _alone(entry: Path) -> Iterator[None]:
    """Only spares the other ranks the work. Where there are no locks, each builds its own."""
    with entry.with_suffix(".lock").open("w") as lock:
        with contextlib.suppress(OSError):
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _build(torch: Path, entry: Path) -> Path:
    try:
        compiler = shlex.split(os.environ.get("CXX", "")) or ["c++"]
    except ValueError as error:
        raise EngineUnavailable(f"CXX is not a command ({str(error).lower()})") from None
    if (program := shutil.which(compiler[0])) is None:
        raise EngineUnavailable(f"there is no C++ compiler called {compiler[0]}. CXX names another")
    headers = Path(sysconfig.get_path("include"))
    if not (headers / "Python.h").exists():
        raise EngineUnavailable(f"Python's headers are not in {headers}")
    # The same compiler would fail the same way, and take its time over that in each run.
    which = f"{compiler} {os.path.realpath(program)} {os.stat(program).st_size}"
    log = entry.with_name(f"{entry.name}-{hashlib.sha256(which.encode()).hexdigest()[:8]}.log")
    if not log.exists():
        say("compiling the native engine for this PyTorch. That happens once, in about a minute.")
        with tempfile.TemporaryDirectory(dir=entry.parent) as folder:
            draft = Path(folder, "observer.so")
            failure = _run("it did not compile", _command(compiler, torch, headers, draft))
            trial = [sys.executable, "-c", _TRIAL, str(torch.parent), str(_PACKAGES), str(draft)]
            if (failure := failure or _run("it does not work with this PyTorch", trial)) is None:
                return draft.replace(entry.with_name(f"{entry.name}-{_checksum(draft)}.so"))
            draft.write_text(failure)
            draft.replace(log)
    reason = log.read_text(errors="replace").partition("\n")[0] or "it did not compile"
    raise EngineUnavailable(f"{reason}. See {log}, and delete that to try again")


def _command(compiler: list[str], torch: Path, headers: Path, output: Path) -> list[str]:
    return [
        *compiler,
        *("-std=c++20", "-O2", "-DNDEBUG", "-shared", "-fPIC", "-fvisibility=hidden", "-s", "-w"),
        # `parallel_for` is a header, and finds the OpenMP that PyTorch has loaded.
        "-fopenmp",
        *(f"-I{path}" for path in (torch / "include", headers)),
        *("-idirafter", str(Path(sys.prefix, "include"))),  # Conda puts PyTorch's headers there.
        *(str(_SOURCES / "observer.cpp"), "-o", str(output)),
        f"-L{torch / 'lib'}",
        *(f"-l{name}" for name in _LIBRARIES),
    ]


def _run(complaint: str, command: list[str]) -> str | None:
    """None if it succeeds. It must not be recorded itself, nor take the program's input."""
    environment = {k: text for k, text in unrecorded().items() if not k.startswith("TDBG_")}
    try:
        done = subprocess.run(
            command,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_MOST_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise EngineUnavailable(f"{command[0]} took too long") from None
    if done.returncode in (-2, -9, -15) or any(
        sign in done.stderr for sign in ("Killed", "No space left", "out of memory")
    ):  # Another time may fare better.
        raise EngineUnavailable(f"{command[0]} was killed, or ran out of memory or disk")
    return f"{complaint}\n{shlex.join(command)}\n{done.stderr}" if done.returncode else None
