"""Which network a table needs: paired comparisons of trained models on held-out sets."""
