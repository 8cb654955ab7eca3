"""The program's side of `tdbg debug` and `tdbg attach`."""
