"""The inline paths of loads and stores, from which `instructions/memory.py` chooses.

An access that none of them suits goes to the C++ core, through `addressing.py`.
"""
