"""A file for each kind of database: a place in, named tables out."""
