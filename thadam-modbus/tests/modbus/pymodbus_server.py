"""Serves unit 1 with pymodbus: pymodbus_server.py tcp PORT | rtu+tcp PORT | serial PATH.

From address 0 of both tables of registers it has each value in the orders ABCD, CDAB, BADC and
DCBA in turn, and then a text.
"""

import asyncio
import sys

from pymodbus import FramerType
from pymodbus.client.mixin import ModbusClientMixin
from pymodbus.server import ModbusSerialServer, ModbusTcpServer
from pymodbus.simulator import DataType, SimData, SimDevice

TYPE = ModbusClientMixin.DATATYPE
VALUES = [
    (TYPE.UINT16, 65001),
    (TYPE.INT16, -12345),
    (TYPE.UINT32, 4000000001),
    (TYPE.INT32, -2000000001),
    (TYPE.FLOAT32, 123.456),
    (TYPE.UINT64, 18000000000000000001),
    (TYPE.INT64, -9000000000000000001),
    (TYPE.FLOAT64, -2.718281828459045),
]


def swap_bytes(words: list[int]) -> list[int]:
    return [int.from_bytes(word.to_bytes(2, "big"), "little") for word in words]


def registers() -> list[int]:
    words: list[int] = []
    for kind, value in VALUES:
        big = ModbusClientMixin.convert_to_registers(value, kind, "big")
        little = ModbusClientMixin.convert_to_registers(value, kind, "little")
        words += big + little + swap_bytes(big) + swap_bytes(little)
    return words + ModbusClientMixin.convert_to_registers("PM-5560", TYPE.STRING)


async def serve(kind: str, place: str) -> None:
    bits = [index % 3 == 0 for index in range(16)]
    tables = (
        [SimData(0, values=bits, datatype=DataType.BITS)],
        [SimData(0, values=[not bit for bit in bits], datatype=DataType.BITS)],
        [SimData(0, values=registers(), datatype=DataType.REGISTERS)],
        [SimData(0, values=[*registers(), 77], datatype=DataType.REGISTERS)],
    )
    device = SimDevice(1, simdata=tables)
    server: ModbusSerialServer | ModbusTcpServer
    if kind == "serial":
        server = ModbusSerialServer(device, port=place, baudrate=19200)
    else:
        framer = FramerType.SOCKET if kind == "tcp" else FramerType.RTU
        server = ModbusTcpServer(device, framer=framer, address=("127.0.0.1", int(place)))
    await server.serve_forever(background=True)
    print("serving", file=sys.stderr, flush=True)
    await server.serving


asyncio.run(serve(*sys.argv[1:]))
