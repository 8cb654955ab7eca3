"""Builds the C extensions. All other metadata is in pyproject.toml."""

import sys
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

KERNEL_SOURCES = Path("src/tdbg/summaries/csrc")
ADAPTER = Path("src/tdbg/frameworks/torch")
ADAPTER_HEADERS = ADAPTER / "express/frames.h", ADAPTER / "native/csrc/bridge.h"
# Calls into Python go to it directly, since the stubs take room in the caches.
NO_STUBS = ["-fno-plt"] if sys.platform == "linux" else []

summary_kernel = Extension(
    "tdbg.summaries._kernel",
    sources=sorted(path.as_posix() for path in KERNEL_SOURCES.glob("*.c")),
    depends=sorted(path.as_posix() for path in KERNEL_SOURCES.glob("*.h")),
    # The kernel needs IEEE arithmetic as written, whatever the environment's CFLAGS ask for.
    extra_compile_args=[
        "-std=gnu11",
        "-O3",
        "-fno-fast-math",
        "-fno-math-errno",
        "-ffp-contract=off",
        "-fvisibility=hidden",
    ],
    # Without a compiler the install goes on, and summaries come from NumPy.
    optional=True,
)

# Checksums and fields of tfdbg's records. Without a compiler they are read in Python.
record_scanner = Extension(
    "tdbg.tfdbg._scanning",
    sources=["src/tdbg/tfdbg/csrc/scanning.c"],
    extra_compile_args=["-std=gnu11", "-O2"],
    optional=True,
)

# Capture's hot path. Without a compiler the same work is done in Python, at about twice the cost.
# The .py files are compiled as they are, with the C types that their .pxd files give.
hot_path = [
    Extension(
        source.rpartition(".")[0].replace("/", "."),
        sources=[f"src/{source}"],
        include_dirs=[ADAPTER.as_posix()],
        depends=[path.as_posix() for path in ADAPTER_HEADERS],
        extra_compile_args=["-O2", "-g0", *NO_STUBS],
    )
    for source in (
        "tdbg/model/layout.py",
        "tdbg/capture/clock.py",
        "tdbg/capture/log.py",
        "tdbg/capture/keeper.py",
        "tdbg/capture/_copying.pyx",
        "tdbg/capture/_lock.pyx",
        "tdbg/frameworks/torch/makers.py",
        "tdbg/frameworks/torch/calls.py",
        "tdbg/frameworks/torch/_express.pyx",
        "tdbg/frameworks/torch/native/_logger.pyx",
    )
]
hot_path = cythonize(
    hot_path,
    build_dir="build/cython",
    include_path=["src"],
    compiler_directives={"language_level": 3, "annotation_typing": False, "binding": False},
    quiet=True,
)
for extension in hot_path:
    extension.optional = True

setup(
    ext_modules=[summary_kernel, record_scanner, *hot_path],
    options={"build_ext": {"parallel": True}},
)
