"""A database's keys, links, times and columns: what flags say, else what it declares, else what is guessed."""
