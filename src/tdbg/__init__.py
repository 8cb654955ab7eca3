"""tdbg: a debugger for tensor programs."""
