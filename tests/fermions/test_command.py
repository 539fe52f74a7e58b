import pytest

SHORT = ("--walkers", 32, "--samples", 128)


def test_a_molecule_from_a_file_is_solved_saved_reported_and_loaded(cli, tmp_path):
    geometry, saved, page = (tmp_path / name for name in ("h2.xyz", "h2.wavefunction", "h2.html"))
    geometry.write_text("2\nhydrogen\nH 0 0 0\nH 0 0 0.7408\n")
    run = cli("ground-state", geometry, "--steps", 20, *SHORT, "-o", saved, "--report", page)
    assert run.status == 0 and "(angstrom)" in run.out and "(bohr)" in run.out and "Not converged" in run.out
    assert all(word in run.out for word in ("±", "Variance", "Autocorrelation", "R-hat", "Acceptance"))
    assert "Ground state:" in run.err and page.read_text().count("data:image/png") == 2
    again = cli("ground-state", geometry, "--load", saved, "--steps", 0, "--samples", 1024, "--json").json
    assert again["energy"] == pytest.approx(-1.1745, abs=0.03) and 0 < again["standard_error"] < 0.02
    assert cli("ground-state", geometry, "-o", geometry).status == 2 and geometry.read_text().startswith("2\n")
    geometry.write_text(geometry.read_text() * 2)
    assert "one whole geometry" in cli("ground-state", geometry).err


def test_a_named_system(cli):
    flags = ("--system", "calogero-sutherland", "--particles", 3, "--coupling", 1, "--ansatz", "jastrow")
    result = cli("ground-state", *flags, "--steps", 2, *SHORT, "--json").json
    assert result["energy"] == pytest.approx(1) and result["converged"] and result["system"]["exact_energy"] == 1


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ((), "Describe one system"),
        (("--atoms", "He", "--system", "ring"), "Describe one system"),
        (("--atoms", "He", "--coupling", 2), "--coupling does not apply to atoms"),
        (("--atoms", "He", "--spin", 1), "impossible"),
        (("--atoms", "He", "--ansatz", "best"), "Choose from slater"),
        (("--atoms", "He", "--report", "nowhere/page.html"), "does not exist"),
        (("--system", "ring"), "--particles"),
        (("--system", "box", "--particles", 2), "no system 'box'"),
    ],
)
def test_bad_usage_gets_one_message(cli, flags, message):
    run = cli("ground-state", *flags)
    assert run.status == 2 and message in run.err
