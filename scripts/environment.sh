# Sourced by the other scripts, in the repository's root. Makes or reuses a virtual environment,
# which is .venv unless TDBG_VENV names another, and puts it on PATH.

venv=${TDBG_VENV:-$PWD/.venv}
if [ ! -x "$venv/bin/pip" ]; then
    python=${PYTHON:-python3}
    if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 10))'; then
        echo "tdbg needs Python 3.10 or later. Set PYTHON to one." >&2
        exit 2
    fi
    "$python" -m venv "$venv"
fi
export PATH="$venv/bin:$PATH"
# pip compiles no bytecode here, as most modules are never used. Python must keep that of the others.
unset PYTHONDONTWRITEBYTECODE

all_frameworks() {
    ls tests/adapters/*/requirements.txt | cut -d/ -f3
}

# install_once NAME PIP-ARGUMENTS...: installs, unless that was done for the same build inputs.
install_once() {
    stamp=$venv/.installed-$1
    shift
    inputs=$(
        {
            pwd
            cat pyproject.toml setup.py
            find src \( -path '*/csrc/*' -o -name '*.pyx' -o -name '*.pxi' \) -type f | sort | xargs cat
            # A module with a .pxd file is compiled, and a stale build would hide changes to it.
            for types in $(find src -name '*.pxd' | sort); do cat "$types" "${types%.pxd}".py*; done
        } | cksum
    )
    if [ "$(cat "$stamp" 2>/dev/null)" != "$inputs" ]; then
        echo "Installing into $venv. The first time, this takes a few minutes." >&2
        python -m pip install --quiet --no-compile "$@" >&2
        echo "$inputs" >"$stamp"
    fi
}
