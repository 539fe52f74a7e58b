"""Fitting: candidates are trained on folds, then chosen and blended on the sets that they did not see."""
