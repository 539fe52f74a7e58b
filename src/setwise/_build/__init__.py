"""A `Schema` and frames in, `Sets` out: joins, grouping and cutoffs. Nothing is guessed here."""
