"""Plain frozen data about a user's data: its flags, its schema, and what was found in it."""
