"""Exact kernel ridge regression between sets, in a metric that is learned from its own gradients."""
