"""Frames and flags in, a `Schema` out. Every guess about meaning is made here, and `predict` makes none."""
