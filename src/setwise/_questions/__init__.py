"""A `Schema` and its tables in, labels out."""
