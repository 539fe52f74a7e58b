"""The kinds of column, one a file. `registry` finds every `ColumnKind` that is defined here."""
