"""Prints pysparkplug.jsonl: messages from pysparkplug's encoder, each with the events that it means.

`.ci/run sparkplug_vectors` runs it with the pinned version, and compares.
"""

import dataclasses
import json
from datetime import UTC, datetime
from typing import Any

import pysparkplug as psp

TIME = 1_700_000_000_000
NOON = datetime(2026, 1, 15, 12, 0, 0, 250_000, UTC)
NOON_TEXT = "2026-01-15T12:00:00.250000000Z"
FLAGS = (True, False, False, True, True, False, True, False, True)

Case = tuple[psp.DataType, Any, Any]


def cases() -> list[Case]:
    """Each is a datatype, a value, and that value as JSON."""
    types = psp.DataType
    same: list[tuple[psp.DataType, Any]] = [
        (types.FLOAT, 1.23),
        (types.DOUBLE, -1234.5678e100),
        (types.BOOLEAN, True),
        (types.BOOLEAN, False),
        (types.STRING, 'Grüße "x"\n'),
        (types.TEXT, ""),
        (types.UUID, "5f0c3b9e-0000-4000-8000-000000000001"),
        (types.INT32, None),
        (types.FLOAT_ARRAY, (1.23, -89.341)),
        (types.DOUBLE_ARRAY, (12.354213, 1e-300)),
        (types.BOOLEAN_ARRAY, FLAGS),
        (types.BOOLEAN_ARRAY, ()),
        (types.STRING_ARRAY, ("ABC", "", "hé")),
        (types.INT16_ARRAY, ()),
    ]
    for bits in (8, 16, 32, 64):
        signed = (-(2 ** (bits - 1)), -2, 0, 2 ** (bits - 1) - 1)
        unsigned = (0, 2 ** (bits - 1), 2**bits - 1)
        for name, values in ((f"INT{bits}", signed), (f"UINT{bits}", unsigned)):
            same += [(types[name], value) for value in values]
            same.append((types[f"{name}_ARRAY"], values))
    return [(datatype, value, value) for datatype, value in same] + [
        (types.DATETIME, NOON, NOON_TEXT),
        (types.DATETIME_ARRAY, (NOON, NOON), [NOON_TEXT, NOON_TEXT]),
        (types.BYTES, b"\x00\xff\x10", "AP8Q"),
        (types.FILE, b"report", "cmVwb3J0"),
    ]


def write(topic: str, payload: bytes, events: list[list[Any]]) -> None:
    print(json.dumps({"topic": f"spBv1.0/g/{topic}", "hex": payload.hex(), "events": events}))


def main() -> None:
    bd_seq = psp.Metric(TIME, "bdSeq", psp.DataType.INT64, value=3)
    named, events = [], []
    for alias, (datatype, value, meant) in enumerate(cases()):
        name = f"{alias:02}/{datatype.name}"
        named.append(psp.Metric(TIME, name, datatype, value=value, alias=alias))
        events.append([name, meant, "good"])
    aliased = tuple(dataclasses.replace(metric, name=None) for metric in named)
    nulls = [[metric.name, None, "bad"] for metric in named]

    birth = psp.NBirth(TIME, 0, (bd_seq,)).encode(include_dtypes=True)
    write("NBIRTH/n", birth, [["bdSeq", 3, "good"]])
    write("DBIRTH/n/d", psp.DBirth(TIME, 1, tuple(named)).encode(include_dtypes=True), events)
    write("DDATA/n/d", psp.DData(TIME, 2, tuple(named)).encode(), events)
    write("DDATA/n/d", psp.DData(TIME, 3, aliased).encode(), events)
    write("DDEATH/n/d", psp.DDeath(TIME, 4).encode(), nulls)
    write("NDEATH/n", psp.NDeath(None, dataclasses.replace(bd_seq, value=2)).encode(), [])
    write("NDEATH/n", psp.NDeath(None, bd_seq).encode(), [["bdSeq", None, "bad"]])


main()
