import itertools
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
import sqlalchemy as sa

PASSWORD = "s3cr3t-p4ss"
_NAMES = itertools.count()


def postgres_programs():
    found = [Path(sys.prefix, "postgres/bin/initdb"), *sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))]
    found += map(Path, filter(None, [shutil.which("initdb")]))
    return next((each.parent for each in found if each.exists()), None)


@pytest.fixture(scope="session")
def postgres_server():
    """A server of our own, which listens only on a socket in its folder."""
    if (programs := postgres_programs()) is None:
        pytest.skip("PostgreSQL is not installed. make test installs it.")
    user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root.
    with tempfile.TemporaryDirectory(prefix="pg") as folder:

        def run(program, *arguments):
            subprocess.run([programs / program, "-D", "data", *arguments], cwd=folder, user=user, check=True)

        Path(folder, "password").write_text(PASSWORD)
        if user:
            shutil.chown(folder, user)
        run(
            "initdb",
            "-U",
            "analyst",
            "-A",
            "password",
            "--pwfile",
            "password",
            "--no-sync",
            "-E",
            "UTF8",
            "--no-locale",
        )
        run("pg_ctl", "-l", "log", "-o", f"-k {folder} -c listen_addresses= -c fsync=off", "start")
        try:
            yield f"postgresql+psycopg://analyst:{PASSWORD}@/{{}}?host={folder}"
        finally:
            run("pg_ctl", "-m", "immediate", "stop")


@pytest.fixture
def postgres(postgres_server):
    """The URL of an empty database."""
    name = f"test{next(_NAMES)}"
    engine = sa.create_engine(postgres_server.format("postgres"), isolation_level="AUTOCOMMIT", poolclass=sa.NullPool)
    with engine.connect() as connection:
        connection.exec_driver_sql(f"CREATE DATABASE {name}")
    return postgres_server.format(name)
