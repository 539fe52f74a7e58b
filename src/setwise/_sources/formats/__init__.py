"""A file for each format. Each gives a `Table`."""
