"""A time to an event, which some sets have not yet reached."""
