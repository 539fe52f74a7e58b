"""Damaged files end in sets or in one clear error, and never in a traceback."""

import contextlib
import io
import os
import random
import warnings

import numpy as np
import polars as pl
import pytest

from setwise._reading.summary import summarise
from setwise.errors import InputError, SetwiseWarning

# More rounds for a longer hunt: SETWISE_MUTATIONS=5000 pytest tests/tables/test_mutations.py
ROUNDS = int(os.environ.get("SETWISE_MUTATIONS", "120"))
FRAME = pl.DataFrame({"set_id": ["a", "a", "b"], "x": [1.5, None, -3.0], "k": ["u", "v", "u"], "target": [0, 0, 1]})


def saved(save):
    file = io.BytesIO()
    save(file)
    return file.getvalue()


SAMPLES = {
    "csv": b'Title\n\n,set_id,x,k,target\n0,a,1.5,"u,v",0\n1,a,NA,w,0\n2,b,-3e2,"x ""y""",1\n',
    "semicolons": b"set_id;x;y;target;\r\n007;1,5;1.234;yes;\r\n07;2,25;;no;\r\n",
    "spaces": b'# set_id x k target\n1  2.5 "a b" 0\n1 3 c 0\n2\t4 c 1\n',
    "dates": b"set_id,x,on,at,for,target\na,31.01.2024,2024-01-31T10:00:00+01:00,1 Feb 24 3:05 pm,01:30,1\n"
    b"b,01.02.2024,2024-02-01T10:00:00Z,2 Mar 24 11:00 am,1 days 02:00:00,0\n",
    "sparse": b"@relation r\n@attribute bag {a,b}\n@attribute x date 'yyyy-MM-dd'\n@attribute c {0,1}\n@data\n"
    b"{1 2024-01-31}, {2}\nb 2024-02-01 1\n",
    "utf16": "set_id\tx\nMüller\t1\nb\t2\n".encode("utf-16"),
    "jsonl": b'{"set_id":"a","x":[1,2.5],"e":[{"k":"u","v":[1,2]},{"k":null,"v":[3,4]}],"target":1}\n'
    b'{"set_id":2,"x":[],"e":[],"target":true}\n',
    "arff": b"@relation r\n@attribute id {a,b}\n@attribute bag relational\n@attribute 'x y' real\n@attribute k {u,v}\n"
    b"@end bag\n@attribute c {0,1}\n@data\na,\"1,u\\n?,'v'\",0\nb,?,1 % none\n",
    "xyz": b"2\nname=a energy=-1.5\nC 0 0 1.5\nH 1 0 0\n1\nname=b energy=2\nO 0 0 0\n",
    "extxyz": b'1\nProperties=species:S:1:pos:R:3:q:R:2:f:L:1 energy=1 "a b"=[1,2D0] pbc="F F F"\nC 0 0 0 1 2 T\n',
    "npy": saved(lambda file: np.save(file, np.array([[[1.0, 2], [0, 0]], [[3, 4], [5, 6]]]))),
    "npz": saved(lambda file: np.savez(file, X=np.ones((2, 2, 1)), sizes=[1, 2], y=[0, 1])),
    "parquet": saved(FRAME.write_parquet),
    "xlsx": saved(FRAME.write_excel),
}
PIECES = [
    *(bytes([byte]) for byte in b"\n\r\t ,;\"'\\{}[]:=#%?@-.09e\0\xff"),
    b"",
    b"null",
    b"1e999",
    b"9" * 30,
    b"\\ud800",
]


def mutate(data, rng):
    for _ in range(rng.randint(1, 3)):
        start = rng.randrange(len(data) + 1)
        end = start + rng.choice([0, 1, 1, 1, 3, 12])
        lines = data.split(b"\n")
        data = rng.choice(
            [
                *[data[:start] + rng.choice(PIECES) + data[end:]] * 5,
                data[:start] + rng.randbytes(1) + data[start + 1 :],
                data[:end] + data[start:],
                data[:start],
                b"\n".join(rng.choices(lines, k=len(lines))),
            ]
        )
    return data


@pytest.mark.parametrize("kind", SAMPLES)
def test_only_success_or_a_clear_error(kind, write):
    warnings.simplefilter("ignore", SetwiseWarning)
    assert summarise(write(SAMPLES[kind], f"data.{kind}")).sets > 0
    rng = random.Random(kind)
    for _ in range(ROUNDS):
        data = mutate(SAMPLES[kind], rng)
        options = rng.choice([{}, {}, {}, {"set": "1"}, {"header": False, "set": "1"}, {"categorical": "x"}])
        options |= rng.choice([{}, {}, {}, {"per_element": True}, {"time": "x", "cutoff": "2024-02-01"}, {"text": "x"}])
        try:
            with contextlib.suppress(InputError):
                summarise(write(data, f"data.{kind}"), **options)
        except BaseException as error:
            error.add_note(f"{options} {data[:400]!r}")
            raise
