"""All of the manual that CI does not run, and why."""

from fnmatch import fnmatchcase

# A pattern is for "PAGE LINE": a line of a shell block, or the first line of any other block.
EXEMPT = {
    "It needs the network. scripts/check-install installs in the same way.": [
        "* pip install *",
    ],
    "It makes an environment, and CI is itself a run of these.": [
        "* scripts/demo*",
        "* scripts/test*",
        "* scripts/lint*",
        "* scripts/check-web*",
    ],
    "It takes minutes, and its figures need a quiet machine.": [
        "* python benchmarks/*",
        "* scripts/sweep*",
    ],
    "It needs a GPU.": [
        "docs/gpu.md python -m pytest tests/gpu*",
    ],
    "It needs a second machine or a scheduler.": [
        "docs/web.md ssh *",
        "docs/ranks.md tdbg run * --nnodes *",
        "docs/ranks.md srun *",
        "docs/ranks.md cp *",
    ],
    "It needs another framework's environment, in which tests/adapters covers the same.": [
        "docs/jax.md *",
        "docs/tensorflow.md *",
        "docs/paddle.md *",
        "docs/dumping.md from tensorflow*",
    ],
    "The page is generated, and the tests of the commands run each example of the registry.": [
        "docs/commands.md *",
    ],
    "It is a diagram.": [
        "docs/architecture.md frameworks -> *",
        "docs/format.md recording.json",
    ],
}
PATTERNS = [pattern for patterns in EXEMPT.values() for pattern in patterns]


def matching(page, line):
    return [pattern for pattern in PATTERNS if fnmatchcase(f"{page.name} {line}", pattern)]
