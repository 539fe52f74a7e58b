"""The readers of formats that are no longer written. They return today's objects, and only loading imports them.

`records` is where each record of format 1 or 2 becomes today's. `format1` first rewrites that format's models and
graphs as records of format 2, and `checkpoints` works out what the old checkpoints did not store.
"""
