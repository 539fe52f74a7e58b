"""A fitted model: its preprocessing, its members and its file. Nothing here imports scikit-learn."""
