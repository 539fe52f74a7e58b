import numpy as np
import polars as pl
import pytest
from databases.made_up import CHURN, assert_same_sets, column, day, days, random_database, read, small_shop

from setwise._build.align import align_columns
from setwise.errors import InputError

SHOP = small_shop()


def test_summaries_equal_plain_sums_over_each_sets_rows():
    sets = read(SHOP, **CHURN)
    items = SHOP["items"].join(SHOP["orders"], on="order_id").join(SHOP["products"], on="product_id")
    age, amount = pl.col("age"), pl.col("amount")
    fading = 0.5 ** (age / 180)
    twins = [
        (SHOP["orders"], "count of orders in the last 90 days", (age <= 90).sum()),
        (SHOP["orders"], "count of orders with a half-life of 180 days", fading.sum()),
        (SHOP["orders"], "days since the last of orders", age.min()),
        (SHOP["orders"], "sum of amount of orders in the last 360 days", amount.filter(age <= 360).sum()),
        (SHOP["orders"], "last amount of orders", amount.filter(age == age.min()).mean()),
        (SHOP["orders"], "mean of amount of orders among the last 5", amount.filter(age.rank("min") <= 5).mean()),
        (SHOP["orders"], "min of amount of orders", amount.min()),
        (SHOP["orders"], "share of orders with channel = web", (pl.col("channel") == "web").mean()),
        (
            SHOP["orders"],
            "mean of amount of orders with a half-life of 180 days",
            (amount * fading).sum() / fading.filter(amount.is_not_null()).sum(),
        ),
        (SHOP["orders"], "days since the first of orders among the last 2", age.bottom_k(2).max()),
        (SHOP["orders"], "periods of 5.6 days with orders", (pl.col("date").dt.epoch("s") // 486_000).n_unique()),
        (SHOP["orders"], "orders per 90 days since the first", pl.len() / (age.max() / 90 + 1 / 16)),
        (
            SHOP["orders"],
            "count of orders with a half-life of 45 days over that with 720 days",
            (0.5 ** (age / 45)).sum() / (0.5 ** (age / 720)).sum(),
        ),
        (
            SHOP["orders"].join(SHOP["items"].group_by("order_id").len("n_items"), on="order_id", how="left"),
            "items for each of orders",
            pl.col("n_items").fill_null(0).mean(),
        ),
        (items, "max of quantity of items of orders", pl.col("quantity").max()),
        (
            items,
            "mean of product_id.price of items of orders in the last 360 days",
            pl.col("price").filter(age <= 360).mean(),
        ),
    ]
    asked = pl.DataFrame({"customer_id": sets.ids.astype(int), "cutoff": sets.cutoffs}).with_row_index("set")
    for table, name, twin in twins:
        rows = asked.join(table, on="customer_id").with_columns(
            age=(pl.col("cutoff") - pl.col("date").dt.epoch("s")) / 86_400
        )
        expected = asked.join(rows.filter(age > 0).group_by("set").agg(twin.alias("y")), on="set", how="left").sort(
            "set"
        )
        np.testing.assert_allclose(column(sets, name), expected["y"].cast(float).to_numpy(), rtol=1e-6, err_msg=name)


def rewritten_future(tables, cutoff, seed):
    """Delete, change and add rows dated from the cutoff on."""
    random, changed = np.random.default_rng(seed), dict(tables)
    for name, table in tables.items():
        if "at" not in table.columns:
            continue
        is_late = (table["at"] >= cutoff).fill_null(False)
        late = table.filter(is_late).sample(fraction=0.6, seed=seed)
        # Some new rows take the keys to which earlier rows dangle.
        added = table.sample(9, seed=seed).with_columns(pk=pl.int_range(table.height, table.height + 9))
        late = pl.concat([late, added])
        late = late.with_columns(
            pl.col("^to.*$").shuffle(seed),
            x=random.normal(0, 1e15, late.height),
            c=random.choice(["a", "new"], late.height),
            at=days((cutoff - day(0)).days + random.integers(0, 3, late.height) ** 4),
        )
        changed[name] = pl.concat([table.filter(~is_late), late]).sample(fraction=1.0, shuffle=True, seed=seed)
    return changed


@pytest.mark.parametrize("seed", range(10))
def test_rows_from_a_cutoff_on_change_nothing_that_a_model_sees_at_it(seed):
    tables, flags = random_database(seed)
    fitted, cutoff = read(tables, **flags), day(150 + 20 * seed)
    other = rewritten_future(tables, cutoff, seed)
    before, after = (read(each, like=fitted, cutoff=cutoff, force=True) for each in (tables, other))
    assert len(before) > 3 and len(before.columns) > 20
    assert_same_sets(before, after)
    later = [read(each, like=fitted, cutoff=cutoff + (day(1) - day(0)), force=True) for each in (tables, other)]
    assert not np.array_equal(later[0].values, later[1].values, equal_nan=True)


def test_a_set_is_the_same_in_training_and_alone():
    fitted = read(SHOP, **CHURN)
    targets = pl.DataFrame(
        {"customer_id": fitted.ids[-1:], "cutoff": days([(fitted.cutoffs[-1] - 1577836800) / 86_400])}
    )
    alone = read(SHOP, like=fitted, targets=targets, target="target")
    assert_same_sets(align_columns(alone, fitted.columns), fitted[-1:])


def test_siblings_are_the_rows_of_what_an_entity_links_to():
    orders = read(SHOP, entity="orders", target="gift", cutoff="date", ignore="items.*")
    earlier = SHOP["orders"].select(pl.col("date").rank("min").over("customer_id") - 1)
    np.testing.assert_array_equal(column(orders, "count of orders of its customer_id"), earlier["date"])
    np.testing.assert_array_equal(column(orders, "amount"), SHOP["orders"]["amount"])
    assert not [each.name for each in orders.columns if "gift" in each.name]


def test_latest_rows_are_bounded_and_ties_are_treated_alike():
    moments = [[1] * 3 + list(range(2, 13)), [1] * 60 + [2, 3], list(range(30))]
    log = pl.DataFrame({"user_id": np.repeat(range(3), list(map(len, moments))), "at": days(np.concatenate(moments))})
    targets = pl.DataFrame({"user_id": range(3), "target": [0, 1, 0], "cutoff": days([99] * 3)})
    sets = read({"users": targets[["user_id"]], "log": log}, entity="users", targets=targets)
    assert sets.tables["log"].sizes.tolist() == [14, 2, 12]
    assert sets.tables["log"][2].ravel().tolist() == list(range(81, 69, -1))


def test_a_target_column_needs_no_time_and_rows_without_one_are_predicted():
    customers = SHOP["customers"].with_columns(vip=pl.when(pl.col("customer_id") > 4).then(pl.col("customer_id") % 2))
    tables = SHOP | {"customers": customers, "orders": SHOP["orders"].drop("date")}
    fitted = read(tables, entity="customers", target="customers.vip")
    assert fitted.cutoffs is None and fitted.target.tolist() == [each % 2 for each in range(5, 30)]
    new = read(tables | {"customers": customers.drop("vip")}, like=fitted)
    np.testing.assert_array_equal(column(new, "count of orders"), np.bincount(SHOP["orders"]["customer_id"]))


def test_a_stopped_or_empty_table_is_refused_unless_forced():
    fitted = read(SHOP, **CHURN)
    with pytest.raises(InputError, match="stop at 2021"):
        read(SHOP, like=fitted, cutoff="2024-01-01")
    with pytest.raises(InputError, match="items is empty"):
        read(SHOP | {"items": SHOP["items"].clear()}, like=fitted)
    assert not column(
        read(SHOP | {"items": SHOP["items"].clear()}, like=fitted, force=True), "count of items of orders"
    ).any()


def test_a_cutoff_at_noon_sees_no_row_that_is_dated_only_by_that_day():
    fitted, noon = read(SHOP, **CHURN), day(300.5)
    more = SHOP["orders"].head(30).with_columns(pl.col("order_id") + 999, date=days([300] * 30))
    other = SHOP | {"orders": pl.concat([SHOP["orders"], more])}
    assert_same_sets(read(SHOP, like=fitted, cutoff=noon), read(other, like=fitted, cutoff=noon))
