"""Tables, text and figures for the terminal and for HTML pages. Nothing here knows a result type."""
