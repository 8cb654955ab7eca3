"""`python -m tdbg`."""

import sys

from tdbg.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
