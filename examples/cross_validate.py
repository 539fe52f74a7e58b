"""Compare a network with a linear model on handwritten digits, with scikit-learn's cross-validation."""

from sklearn.model_selection import cross_val_score

from setwise import SetClassifier
from setwise.datasets import digits

sets = digits()[:600]
for name in ("linear", "deepsets"):
    scores = cross_val_score(SetClassifier(name, members=1, verbose=False), sets, sets.target, cv=2)
    print(f"{name}: accuracy {scores.mean():.3f}")
