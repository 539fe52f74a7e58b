"""Wrote the files beside it, with the release cebe21c. Run it in this folder, with that release and its tests."""

import json
from dataclasses import replace
from itertools import count
from pathlib import Path

from integer_twin import fitted, table

from setwise import SetClassifier, SetRegressor, load
from setwise._estimators import fit
from setwise._learners import trees
from setwise._learners.networks import train

SHOP = "../../model/stored/shop.csv"
QUICK = {"width": 4, "epochs": 3, "threads": 1, "verbose": False}
trees._STAGES = trees._STAGES[:1]  # Trees would be most of each file.
expected = {}

options = {"target": "spend", "ignore": "label,visits", "time": "day", "text": "note", "weight": "count"}
models = [
    SetRegressor(name, members=1, **options, **QUICK).fit(SHOP).model_ for name in ("linear", "trees", "deepsets")
]
blend = replace(models[0], _parts=tuple(replace(model._parts[0], share=1 / len(models)) for model in models))
blend.save("format2.setwise")
expected["format2.setwise"] = blend.predict(SHOP).tolist()
models[0].export("format2.onnx", precision="double")
expected["format2.onnx"] = load("format2.onnx").predict(SHOP).tolist()

plain = SetClassifier("linear", members=1, target="label", ignore="spend,visits,day,note,item", verbose=False)
plain.fit(SHOP).model_.export("stamped1.onnx")
expected["stamped1.onnx"] = load("stamped1.onnx").predict_proba(SHOP).tolist()

model, sets = fitted()
model.save("integer.setwise")
model.export("integer.c", max_size=12)
model.export("integer.onnx", max_size=12)
table().head(sets.offsets[8]).write_csv("integer.csv")
expected["integer"] = model.test_vectors(sets[:8], max_size=12)["integers"].tolist()

real_gradient, real_search = train.Trainer.gradient, fit.search
for split in ("random", "time"):
    calls, name = count(1), f"format2-{split}.checkpoint"

    def gradient(self, chosen, calls=calls):
        self.control.interrupted |= next(calls) == self.recipe.steps + 1  # One step into the second fold.
        return real_gradient(self, chosen)

    def search(problem, ledger, control, name=name):
        splits = problem.splits(ledger.state.plan.n_folds)
        expected[name] = {"splits": [(each.train.tolist(), each.held_out.tolist()) for each in splits]}
        return real_search(problem, ledger, control)

    train.Trainer.gradient, fit.search = gradient, search
    options = {"target": "spend", "ignore": "label,visits,item,note", "time": "day", "split": split}
    estimator = SetRegressor("deepsets", members=2, **options, **QUICK)
    estimator.fit(SHOP, checkpoint=name)

Path("expected.json").write_text(json.dumps(expected) + "\n")
