"""Builds the C extensions. All other metadata is in pyproject.toml."""

from pathlib import Path

from setuptools import Extension, setup

KERNEL_SOURCES = Path("src/tdbg/summaries/csrc")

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

# setuptools has Cython turn this into C. Without it, the same work is done in Python.
torch_shortcut = Extension(
    "tdbg.frameworks.torch._express",
    sources=["src/tdbg/frameworks/torch/_express.pyx"],
    extra_compile_args=["-O2", "-g0"],
    optional=True,
)

setup(ext_modules=[summary_kernel, torch_shortcut])
