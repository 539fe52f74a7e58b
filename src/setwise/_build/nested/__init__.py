"""From a database's tables and its `Schema` to `Sets` with one row a set, and the latest rows beside them."""
