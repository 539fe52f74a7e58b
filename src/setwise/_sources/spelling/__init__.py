"""How a file is written: its encoding, its layout, and its numbers and dates."""
