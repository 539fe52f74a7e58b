"""The data of the stored files of format 3. `python tests/compat/third_format.py` wrote those files, once."""

import json
from pathlib import Path

import polars as pl

import setwise

STORED = Path(__file__).parent / "stored"
CUSTOMERS = pl.DataFrame({"customer_id": range(60), "age": [20 + k * 7 % 50 for k in range(60)]})
ORDERS = pl.DataFrame(
    {
        "customer_id": [k * k % 59 for k in range(600)],
        "amount": [1.0 + k * 13 % 40 for k in range(600)],
        "made": [19_000 + k * 37 % 360 for k in range(600)],
    },
    schema_overrides={"made": pl.Date},
)
LESIONS = pl.DataFrame(
    {"set_id": [k // 2 for k in range(120)], "size": [k * 7 % 23 / 3 for k in range(120)]}
).with_columns(days=(60 - 3 * pl.col("size").sum().over("set_id")).ceil(), ended=(pl.col("set_id") % 4 > 0).cast(int))
SALTS = pl.DataFrame(
    [
        {"set_id": k, "element": symbol, "x": x * side, "y": x * side, "z": x * side, "target": side**2}
        | {f"cell_{place}": side * (place % 4 == 0) for place in range(9)}
        for k, side in enumerate(3 + k / 10 for k in range(12))
        for symbol, x in ((("Na", "K")[k % 2], 0.0), ("Cl", 0.5))
    ]
)
QUICK = {"members": 1, "threads": 1, "verbose": False}
CASES = {
    "database": (
        {"customers": CUSTOMERS, "orders": ORDERS},
        setwise.SetRegressor(
            "trees", entity="customers", outcome="SELECT count(*) FROM orders", horizon="90 days", budget=1, **QUICK
        ),
    ),
    "survival": (LESIONS, setwise.SetSurvival("linear", target="days", event="ended", **QUICK)),
    "crystal": (SALTS, setwise.SetRegressor("matern", positions="x,y,z", cell=SALTS.columns[-9:], **QUICK)),
}


def resumable(**options):
    return setwise.SetSurvival("deepsets", target="days", event="ended", width=4, epochs=2, **QUICK, **options)


if __name__ == "__main__":
    expected = {}
    for name, (data, estimator) in CASES.items():
        estimator.fit(data).save(STORED / f"format3-{name}.setwise")
        expected[name] = estimator.predict(data).tolist()
    CASES["survival"][1].model_.export(STORED / "format3-survival.onnx")
    resumable(time_limit=1e-6).fit(LESIONS, checkpoint=STORED / "format3.checkpoint")
    (STORED / "format3.json").write_text(json.dumps(expected))
