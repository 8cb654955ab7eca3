"""The launcher's hooks inside a recorded process.

These modules load before the program's first line, in every Python child. So at the top they
import only what the interpreter has loaded already: anything more would cost time, hide a module
of the program's with the same name, or read a variable such as OMP_NUM_THREADS before it is set.
"""
