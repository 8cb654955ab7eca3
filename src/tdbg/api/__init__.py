"""The functions and classes of `import tdbg`."""
