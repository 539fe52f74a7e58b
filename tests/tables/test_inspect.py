import subprocess
import sys

import pytest

from setwise._sources import limits

TABLE = "Report\njet;pt;kind;top\n007;1000,0;a;1\n007;1000,1;[red]\x1b[2J;1\n7;1000,2;a;0\n7;n/a;;0\n"


def test_json(cli, write, monkeypatch):
    monkeypatch.setattr(limits, "BATCH_CELLS", 6)
    result = cli("inspect", write(TABLE), "--set", "jet", "--target", "top", "--json").json
    assert (result["sets"], result["rows"], result["first_ids"]) == (2, 4, ["007", "7"])
    pt, kind = result["columns"]
    assert (pt["name"], pt["kind"], pt["missing"], kind["kind"], kind["missing"]) == (
        "pt",
        "numeric",
        1,
        "categorical",
        1,
    )
    assert (pt["mean"], pt["deviation"]) == pytest.approx((1000.1, (0.02 / 3) ** 0.5))
    assert (kind["commonest"]["a"], result["targets"][0]["commonest"]) == (2, {"0": 1, "1": 1})
    for guess in ("semicolons", "--skip-rows", "decimal commas", "'n/a' means missing"):
        assert guess in " ".join(result["guesses"])


def test_text_is_shown_literally(cli, write):
    outcome = cli("inspect", write(TABLE), "--set", "jet")
    assert outcome.status == 0
    assert "2 sets, 4 rows" in outcome.out
    assert r"[red]\x1b[2J" in outcome.out


def test_reader_flags_arrive_and_errors_exit_with_2(cli, write):
    outcome = cli("inspect", write("set_id;x\na;1,234\n"))
    assert (outcome.status, "--decimal-comma" in outcome.err) == (2, True)
    assert cli("inspect", write("set_id;x\na;1,234\n"), "--decimal-point", "--json").json["columns"][0]["mean"] == 1234
    assert cli("inspect", "no-such-file.csv").status == 2


def test_reading_a_csv_imports_nothing_heavy(write):
    heavy = "{'torch', 'sklearn', 'pandas', 'pyarrow', 'scipy', 'numba', 'fastexcel'}"
    code = (
        "import sys; from setwise import read_sets; read_sets(sys.argv[1], set='jet'); "
        f"print({heavy} & {{*sys.modules}})"
    )
    assert subprocess.check_output([sys.executable, "-c", code, write(TABLE)], text=True).strip() == "set()"
