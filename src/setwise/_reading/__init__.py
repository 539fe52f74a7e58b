"""The way in: `read_sets` opens sources, infers a schema or takes a stored one, and builds the sets."""
