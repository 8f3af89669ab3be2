"""Writes formats.jsonl with encoders that are not ours: pip install cbor2 msgpack."""

import csv
import io
import json
import pathlib
from datetime import UTC, datetime
from decimal import Decimal

import cbor2
import msgpack

lines = []


def add(decode, payload, *values, keys=""):
    lines.append({"keys": f"decode: {decode}, {keys}", "hex": payload.hex(), "values": values})


edges = [2**bits + step for bits in (4, 5, 7, 8, 15, 16, 31, 32) for step in (-1, 0, 1)]
for value in [
    {"temp": 21.5, "ok": True, "off": False, "none": None, "gps": {"fix": [1, [2], {}, []]}},
    {"up": [0, 23, 24, *edges, 2**64 - 1], "down": [-24, -25, *(-n for n in edges), -(2**63)]},
    {"floats": [0.0, -1.5, 0.1, 65504.0, 2.0**-24, 100000.0, 1e300, 5e-324]},
    {"text": ["", 'q"\\\n\0', "é水😀", "x" * 32, "y" * 256], 'k"\n': 1},
    {f"k{n}": n for n in range(30)},
]:
    add("cbor", cbor2.dumps(value), value)
    add("cbor", cbor2.dumps(value, canonical=True), value)
    add("cbor", cbor2.dumps(value, indefinite_containers=True), value)
    add("msgpack", msgpack.packb(value), value)

for value, expected in [
    ({1: "a", -2: "b"}, {"1": "a", "-2": "b"}),
    ({"b": [b"", b"\xff", b"\0\1\2\3"]}, {"b": ["", "/w==", "AAECAw=="]}),
    ({"f": [float("nan"), float("inf"), -float("inf")]}, {"f": [None] * 3}),
    (7, {"value": 7}),
]:
    add("cbor", cbor2.dumps(value), expected)
    add("msgpack", msgpack.packb(value), expected)

noon = datetime(2026, 1, 15, 12, tzinfo=UTC)
add("cbor", cbor2.dumps({"t": noon}), {"t": "2026-01-15T12:00:00Z"})
add("cbor", cbor2.dumps({"t": noon}, datetime_as_timestamp=True), {"t": 1768478400})
add("cbor", cbor2.dumps({"n": [2**70, -(2**70), -(2**64)]}), {"n": [2**70, -(2**70), -(2**64)]})
add("cbor", cbor2.dumps({"d": Decimal("-273.15")}), {"d": -273.15})
add("cbor", cbor2.dumps(cbor2.CBORTag(55799, {"u": cbor2.undefined})), {"u": None})
add("msgpack", msgpack.packb({"f": 0.1}, use_single_float=True), {"f": 0.1})
add("msgpack", msgpack.packb({"e": msgpack.ExtType(5, b"abc")}), {"e": "YWJj"})
for seconds, nanoseconds, text in [
    (1768478400, 0, "2026-01-15T12:00:00.000000000Z"),
    (1768478400, 5, "2026-01-15T12:00:00.000000005Z"),
    (-1, 5, "1969-12-31T23:59:59.000000005Z"),
]:
    add("msgpack", msgpack.packb({"t": msgpack.Timestamp(seconds, nanoseconds)}), {"t": text})

rows = [
    {"id": "007", "temp": 21.5, "note": 'a, "b";\tc\r\nd'},
    {"id": "é水", "temp": -3, "note": None},
    {"id": "z" * 600, "temp": 1e-07, "note": "+31"},
]
for delimiter, end, quoting, encoding, has_header in [
    (",", "\r\n", csv.QUOTE_MINIMAL, "utf-8", True),
    (";", "\n", csv.QUOTE_ALL, "utf-8-sig", True),
    ("\t", "\r", csv.QUOTE_NONNUMERIC, "utf-8", True),
    (",", "\n", csv.QUOTE_MINIMAL, "utf-8-sig", False),
]:
    text = io.StringIO()
    writer = csv.DictWriter(text, rows[0], delimiter=delimiter, lineterminator=end, quoting=quoting)
    config = {"delimiter": delimiter}
    if has_header:
        writer.writeheader()
    else:
        config["columns"] = list(rows[0])
    writer.writerows(rows)
    add("csv", text.getvalue().encode(encoding), *rows, keys=f"csv: {json.dumps(config)}")

path = pathlib.Path(__file__).with_name("formats.jsonl")
path.write_text("".join(json.dumps(line) + "\n" for line in lines))
