"""Read a Lambda layer that an old Python compiled, if it is plain arithmetic such as `x / 127.5 - 1`.

Its bytecode is never run. The few instructions below mean the same from Python 2.7 to 3.10.
"""

import base64
import io
import operator
import re
import struct
from typing import Any, Callable, Dict, List, Optional, Tuple

_NEGATE, _DIVIDE_2, _RETURN, _CONSTANT, _TUPLE, _ARGUMENT, _SLICE = 11, 21, 83, 100, 102, 124, 133
_BINARY: Dict[int, Callable[[Any, Any], Any]] = {
    20: operator.mul,
    _DIVIDE_2: operator.truediv,
    23: operator.add,
    24: operator.sub,
    25: operator.getitem,
    27: operator.truediv,
}
_KNOWN = {_NEGATE, _RETURN, _CONSTANT, _TUPLE, _ARGUMENT, _SLICE, *_BINARY}
#: Before Python 3.6, instructions from this one on take two more bytes, and the others none.
_FIRST_WITH_ARGUMENT = 90


def is_base64(code: str) -> bool:
    """Up to 2.0, Keras wrote the bytes themselves."""
    return bool(re.fullmatch(r"[A-Za-z0-9+/=\n]+", code))


def arithmetic(code: str) -> Optional[Callable[[Any], Any]]:
    """The function that Keras saved as `code`, or None if it does anything else."""
    try:
        marshalled = base64.b64decode(code) if is_base64(code) else code.encode("raw_unicode_escape")
        steps, constants = _read(marshalled)
    except (ValueError, IndexError, struct.error, RecursionError):
        return None
    if not steps or not all(op in _KNOWN and (op != _ARGUMENT or not at) for op, at in steps):
        return None
    return lambda x: _evaluate(steps, constants, x)


def _read(marshalled: bytes) -> Tuple[List[Tuple[int, int]], Any]:
    """A code object starts with four to six integers, by version. Its instructions and constants follow."""
    starts = [at for at in (17, 21, 25) if marshalled[at] & 127 == ord("s")]
    if marshalled[0] & 127 != ord("c") or marshalled[1:5] != b"\1\0\0\0" or not starts:
        raise ValueError("not a function of one argument")
    file = io.BytesIO(marshalled[starts[0] :])
    code, constants = _value(file), _value(file)
    if code[-1] != _RETURN:
        return list(zip(code[::2], code[1::2])), constants
    steps, at = [], 0
    while at < len(code):
        size = 3 if code[at] >= _FIRST_WITH_ARGUMENT else 1
        steps.append((code[at], int.from_bytes(code[at + 1 : at + size], "little")))
        at += size
    return steps, constants


def _value(file: io.BytesIO) -> Any:
    def number(form: str) -> Any:
        return struct.unpack(form, file.read(struct.calcsize(form)))[0]

    kind = chr(number("B") & 127)
    if kind in "N.":
        return None if kind == "N" else Ellipsis
    if kind in "ig":
        return number("<i" if kind == "i" else "<d")
    if kind in "()":
        return tuple(_value(file) for _ in range(number("<I" if kind == "(" else "B")))
    if kind in "stuaAzZ":
        return file.read(number("B" if kind in "zZ" else "<I"))
    raise ValueError("a constant of another kind")


def _evaluate(steps: List[Tuple[int, int]], constants: Any, x: Any) -> Any:
    stack: List[Any] = []
    for op, argument in steps:
        if op == _RETURN:
            break
        if op in (_ARGUMENT, _CONSTANT):
            stack.append(x if op == _ARGUMENT else constants[argument])
        elif op == _NEGATE:
            stack.append(-stack.pop())
        elif op in (_TUPLE, _SLICE):
            parts = [stack.pop() for _ in range(argument)][::-1]
            stack.append(tuple(parts) if op == _TUPLE else slice(*parts))
        else:
            right, left = stack.pop(), stack.pop()
            if op == _DIVIDE_2 and not any(map(_is_float, (left, right))):
                raise ValueError("a Lambda layer divides integers as Python 2 does")
            stack.append(_BINARY[op](left, right))
    return stack.pop()


def _is_float(value: Any) -> bool:
    return isinstance(value, float) or "float" in str(getattr(value, "dtype", ""))
