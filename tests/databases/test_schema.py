import numpy as np
import polars as pl
import pytest
from databases.made_up import CHURN, column, days, read, small_shop, sqlite_file

from setwise._reading.database_summary import summarise_database
from setwise.errors import InputError

SHOP = small_shop()
RANDOM = np.random.default_rng(0)


def links_of(source, **flags):
    tables = summarise_database(source, **flags).schema.tables
    return {f"{name}.{','.join(link.columns)}={link.parent}" for name in tables for link in tables[name].links}


def codes_of(source, **flags):
    return {(finding.code, finding.place) for finding in summarise_database(source, **flags).findings}


def test_keys_links_and_times_are_guessed_and_said():
    tables = summarise_database(SHOP).schema.tables
    assert links_of(SHOP) == {"orders.customer_id=customers", "items.order_id=orders", "items.product_id=products"}
    assert [tables[name].key for name in SHOP] == [("customer_id",), ("product_id",), ("order_id",), ()]
    assert tables["orders"].roles.time == "date" and tables["items"].dated_by.parent == "orders"
    assert {("link_guessed", "items.order_id"), ("time_inherited", "items")} <= codes_of(SHOP)


@pytest.mark.parametrize(
    ("parent", "key", "link"),
    [
        ("Users", "Id", "OwnerUserId"),
        ("categories", "id", "category_id"),
        ("dim_address", "address_key", "billing_address_key"),
        ("people", "person_id", "person_id"),
        ("drivers", "driverid", "driverid"),
        ("stock", "sku", "sku"),
        ("customers", "customer", "customer"),
    ],
)
def test_usual_names_of_links(parent, key, link):
    tables = {
        parent: pl.DataFrame({key: range(1, 9)}),
        "log": pl.DataFrame({"n": range(50), link: [1, 2, 3, 4, 5] * 10}),
    }
    assert links_of(tables) == {f"log.{link}={parent}"}


def test_small_numbers_that_fit_any_key_are_no_link():
    orders = SHOP["orders"].with_columns(status_id=pl.col("order_id") % 4, clerk_id=pl.col("order_id") % 30)
    tables = SHOP | {"orders": orders, "customers": SHOP["customers"].with_columns(orders=pl.col("customer_id") % 9)}
    assert links_of(tables) == links_of(SHOP)
    assert ("link_possible", "orders.clerk_id") in codes_of(tables)


def test_values_prove_a_link_to_sparse_keys():
    keys = np.sort(RANDOM.choice(1000, 300, replace=False))
    tables = {
        "staff": pl.DataFrame({"id": keys, "boss_id": RANDOM.choice(keys, 300), "desk_id": RANDOM.permutation(300)})
    }
    assert links_of(tables) == {"staff.boss_id=staff"}


def test_flags_overrule_what_is_declared_and_the_file_holds_it_all(tmp_path, cli):
    path = sqlite_file(
        tmp_path / "a.db",
        """CREATE TABLE sites (land, n, code UNIQUE, PRIMARY KEY (land, n)); CREATE TABLE other (k PRIMARY KEY);
        CREATE TABLE visits (l, m, c REFERENCES sites (code), made, paid, FOREIGN KEY (l, m) REFERENCES sites);
        INSERT INTO sites VALUES ('de', 1, 'a'), ('de', 2, 'b'), ('fr', 1, 'c'); INSERT INTO other VALUES ('a');
        INSERT INTO visits VALUES ('de', 2, 'a', '2020-01-01', '2020-01-03'),
            ('fr', 2, 'c', '2020-01-02', '2020-01-02');""",
    )
    assert "--time visits.COL" in cli("inspect", path).err
    found = cli("inspect", path, "--time", "visits.made", "-o", tmp_path / "s.toml", "--json").json["tables"]
    assert found["sites"]["key"] == ["land", "n"]
    assert [(link["columns"], link["dangling"]) for link in found["visits"]["links"]] == [(["l", "m"], 0.5), (["c"], 0)]
    assert cli("inspect", path, "--schema", tmp_path / "s.toml", "--json").json["tables"] == found
    assert links_of(path, schema=tmp_path / "s.toml", link="visits.c=other") == {"visits.l,m=sites", "visits.c=other"}
    (tmp_path / "s.toml").write_text('[tables.visits]\ntime = ""\nlinks = {}')
    assert links_of(path, schema=tmp_path / "s.toml") == set()


def test_a_key_of_two_columns_names_the_sets():
    sites = pl.DataFrame({"land": ["de", "de", "fr"], "n": [1, 2, 1], "target": [1.0, 2.0, 3.0]})
    sets = read({"sites": sites, "visits": sites.drop("target")[[1, 1, 2]]}, entity="sites", key="sites.land,n")
    assert sets.ids.tolist() == [["de", "1"], ["de", "2"], ["fr", "1"]]
    assert column(sets, "count of visits").tolist() == [0, 2, 1]


@pytest.mark.parametrize(
    ("extra", "time"),
    [
        ({"shipped_at": 3}, "date"),
        ({"last_change": 9, "customer_since": -99}, "date"),
        ({"created_at": 1}, "created_at"),
    ],
)
def test_a_time_is_chosen_among_dates_only_where_its_name_is_clear(extra, time):
    orders = SHOP["orders"].with_columns(**{name: pl.col("date") + pl.duration(days=n) for name, n in extra.items()})
    assert summarise_database(SHOP | {"orders": orders}).schema.tables["orders"].roles.time == time


def test_a_birthday_a_last_visit_and_a_link_back_date_nothing():
    last = SHOP["orders"].group_by("customer_id").agg(last_order_id=pl.col("order_id").sort_by("date").last())
    customers = SHOP["customers"].with_columns(dob=days(-np.arange(30) * 400), last_seen=days(np.full(30, 499)))
    schema = read(SHOP | {"customers": customers.join(last, on="customer_id")}, **CHURN).schema
    assert schema.tables["customers"].roles.time is None and schema.tables["customers"].dated_by is None
    assert schema.left_out.keys() == {"customers.last_seen", "customers.last_order_id"}


@pytest.mark.parametrize(
    ("changes", "flags", "message"),
    [
        ({"customers": SHOP["customers"][[*range(30), 3]]}, {}, "repeats in 1 rows, as with '3'"),
        ({"orders": SHOP["orders"].with_columns(pl.col("customer_id") * 2.0**54)}, {}, "too large to be exact"),
        ({}, {"link": "orders.channel=customers"}, "No value of orders.channel is a key of customers"),
        ({}, {"link": "orders.customer_id"}, "takes TABLE.COL=PARENT"),
        ({}, {"link": "orders.customer_id=items"}, "it has no key"),
        ({}, {"time": "orders.dat"}, "Did you mean 'date'"),
        ({}, {"key": "order.id"}, "has no table 'order'"),
        ({}, {"entity": "items"}, "Pass --key items.COL"),
        ({}, {"entity": None}, "Pass --entity"),
        ({}, {"weight": "amount"}, "--weight does not apply"),
        ({}, {"horizon": 90}, "needs a unit"),
        ({}, {"outcome": None}, "Say what to predict"),
    ],
)
def test_mistakes_are_named(changes, flags, message):
    with pytest.raises(InputError, match=message):
        read(SHOP | changes, **CHURN | flags)
