"""What the debugger does to a kernel before it runs, and what it reads from the build.

builds.py       the build that keeps every variable in memory
scopes.py       the source's scopes and variables, from DWARF
dwarf_types.py  their types as NumPy's dtypes
lines.py        where a pass through a line begins
points.py       the places that write events to the log
rewriting.py    the `probe` instructions at those places
probes.py       their lowering to calls into ../native/
"""
