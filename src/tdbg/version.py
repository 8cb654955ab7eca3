"""The version of tdbg."""

VERSION = "0.1.0"
