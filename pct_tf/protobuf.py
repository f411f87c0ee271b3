"""Writing the few protobuf messages that we need. The packages with their classes each pin another protobuf."""

import struct


def field(number: int, value: bytes | int | float) -> bytes:
    """One field of a message. A message is its fields end to end, and is itself the value of a field."""
    if isinstance(value, bytes):
        return _varint(number << 3 | 2) + _varint(len(value)) + value
    if isinstance(value, float):
        return _varint(number << 3 | 5) + struct.pack("<f", value)
    return _varint(number << 3) + _varint(value)


def _varint(value: int) -> bytes:
    digits = []
    while value > 0x7F:
        digits.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*digits, value])
