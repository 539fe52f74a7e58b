"""A model as MLflow serves it. MLflow is an optional extra, and is imported only here."""
