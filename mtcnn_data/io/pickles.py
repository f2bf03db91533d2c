"""Finds the byte strings and booleans in a pickle, without unpickling it.

The opcodes are walked with a stack of plain values. Nothing that the file names is imported or called: the few calls
by which Python and NumPy write bytes and booleans are recognised by name, and any other name is refused.
"""

import io
import pickletools
from dataclasses import dataclass
from typing import IO, Any, NamedTuple

MOST_OPCODES = 5_000_000  # a picture takes from 2 to 20

_OPCODES = {opcode.code.encode("latin-1"): opcode for opcode in pickletools.opcodes}
_BYTES = {"STRING", "BINSTRING", "SHORT_BINSTRING", "SHORT_BINBYTES", "BINBYTES", "BINBYTES8", "BYTEARRAY8"}
_TEXTS = {"UNICODE", "SHORT_BINUNICODE", "BINUNICODE", "BINUNICODE8"}
_NUMBERS = {"INT", "BININT", "BININT1", "BININT2", "LONG", "LONG1"}  # old protocols write booleans with INT
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
_NUMPY = ("numpy.core", "numpy._core")
_KNOWN_NAMES = {  # each with our word for it
    "_codecs.encode": "bytes",
    **{f"{module}.{name}": "bytes" for module in ("builtins", "__builtin__") for name in ("bytes", "bytearray")},
    "numpy.ndarray": "ndarray",
    "numpy.dtype": "dtype",
    **{f"{module}.multiarray._reconstruct": "empty array" for module in _NUMPY},
    **{f"{module}.multiarray.scalar": "scalar" for module in _NUMPY},
    **{f"{module}.numeric._frombuffer": "array" for module in _NUMPY},
}


class Refused(ValueError):
    """A pickle that holds something else than lists of bytes and booleans. The message says what."""


@dataclass(frozen=True)
class Blob:
    """Some bytes, and the span of the pickle that `bytes_of` reads them from."""

    data: bytes
    offset: int
    length: int


@dataclass(frozen=True)
class _Text:
    text: str
    offset: int
    length: int


class _Name(NamedTuple):
    word: str


@dataclass
class _Dtype:
    code: str


@dataclass
class NumpyArray:
    """A NumPy array: a Blob if it is of uint8, or a list if it is of booleans. A pickle fills it after making it."""

    values: Blob | list[bool] | None = None


def walk(data: bytes) -> Any:
    """The pickle's value, as lists and tuples of Blobs, booleans and NumpyArrays. The caller checks its shape.

    Raises:
        Refused: If it names or builds anything else.
        ValueError: If it is cut or damaged.
    """
    file, machine = io.BytesIO(data), _Machine()
    try:
        for _ in range(MOST_OPCODES):
            offset = file.tell()
            name, argument = _next_opcode(file)
            if name == "STOP":
                return machine.stack.pop()
            machine.step(name, argument, offset, file.tell() - offset)
    except (IndexError, KeyError):
        raise ValueError(f"its opcode at byte {offset:,} refers to nothing") from None
    raise Refused(f"more than {MOST_OPCODES:,} opcodes")


def bytes_of(span: bytes) -> bytes:
    """The bytes in the span of a Blob."""
    _, argument = _next_opcode(io.BytesIO(span))
    return _as_bytes(argument)


def _as_bytes(argument: object) -> bytes:
    """pickletools gives Python 2's strings as Latin-1 text, and Python 3 writes bytes so under the old protocols."""
    if not isinstance(argument, str | bytes | bytearray):
        raise ValueError("there are no bytes at that place")
    return argument.encode("latin-1") if isinstance(argument, str) else bytes(argument)


def _next_opcode(file: IO[bytes]) -> tuple[str, Any]:
    code = file.read(1)
    if code not in _OPCODES:
        raise ValueError(f"byte {file.tell() - 1:,} is no opcode" if code else "it ends too soon")
    opcode = _OPCODES[code]
    if opcode.name == "STRING":  # pickletools takes only ASCII here
        return opcode.name, file.readline().rstrip()[1:-1].decode("unicode_escape")
    return opcode.name, opcode.arg.reader(file) if opcode.arg else None


class _Machine:
    """Pickle's stack and memo."""

    def __init__(self) -> None:
        self.stack: list[Any] = []
        self._marks: list[int] = []
        self._memo: dict[int, Any] = {}

    def step(self, name: str, argument: Any, offset: int, length: int) -> None:
        """Follows one opcode, which takes `length` bytes from `offset` on."""
        if name in _BYTES:
            self.stack.append(Blob(_as_bytes(argument), offset, length))
        elif name in _TEXTS:
            self.stack.append(_Text(argument, offset, length))
        elif name in _NUMBERS or name in _CONSTANTS:
            self.stack.append(_CONSTANTS.get(name, argument))
        elif name not in ("PROTO", "FRAME"):
            self._rearrange(name, argument)

    def _rearrange(self, name: str, argument: Any) -> None:
        stack = self.stack
        match name:
            case "MARK":
                self._marks.append(len(stack))
            case "PUT" | "BINPUT" | "LONG_BINPUT" | "MEMOIZE":
                self._memo[len(self._memo) if argument is None else argument] = stack[-1]
            case "GET" | "BINGET" | "LONG_BINGET":
                stack.append(self._memo[argument])
            case "EMPTY_LIST":
                stack.append([])
            case "LIST":
                stack.append(self._pop_from(self._marks.pop()))
            case "TUPLE":
                stack.append(tuple(self._pop_from(self._marks.pop())))
            case "TUPLE1" | "TUPLE2" | "TUPLE3":
                stack.append(tuple(self._pop_from(-int(name[-1]))))
            case "APPEND" | "APPENDS":
                items = self._pop_from(-1 if name == "APPEND" else self._marks.pop())
                if not isinstance(stack[-1], list):
                    raise Refused("additions to something that is no list")
                stack[-1] += items
            case "GLOBAL":
                stack.append(_known_name(argument.replace(" ", ".")))
            case "STACK_GLOBAL":
                stack.append(_known_name(".".join(map(_spelling, self._pop_from(-2)))))
            case "REDUCE":
                arguments = stack.pop()
                stack[-1] = _result_of(stack[-1], arguments)
            case "BUILD":
                state = stack.pop()
                _fill(stack[-1], state)
            case _:
                raise Refused(f"the opcode {name}")

    def _pop_from(self, start: int) -> list[Any]:
        items = self.stack[start:]
        del self.stack[start:]
        return items


def _spelling(value: object) -> str:
    """A short text of Python 3 or of Python 2."""
    match value:
        case _Text(text):
            return text[:100]
        case Blob(data):
            return data[:100].decode("latin-1")
    return ""


def _known_name(name: str) -> _Name:
    if name not in _KNOWN_NAMES:
        raise Refused(f"a reference to {name[:100]!r}")
    return _Name(_KNOWN_NAMES[name])


def _result_of(function: object, arguments: object) -> object:
    """What stands for the result of a call."""
    match function, arguments:
        case _Name("bytes"), ():
            return Blob(b"", 0, 0)
        case _Name("bytes"), (Blob() as blob,):
            return blob
        case _Name("bytes"), (_Text() as text, encoding) if _spelling(encoding) in ("latin1", "latin-1"):
            return Blob(_as_bytes(text.text), text.offset, text.length)
        case _Name("dtype"), (code, *_):
            return _Dtype(_spelling(code))
        case _Name("empty array"), _:
            return NumpyArray()
        case _Name("array"), (Blob() as blob, _Dtype(code), tuple(shape), *_):
            return NumpyArray(_array_values(blob, code, shape))
        case _Name("scalar"), (_Dtype("b1"), Blob(data)):
            return data != b"\0"
    raise Refused("an object that is neither bytes nor a boolean")


def _fill(target: object, state: object) -> None:
    match target, state:
        case _Dtype(), _:
            pass  # the state is a byte order, which single bytes do not have
        case NumpyArray() as array, (_, tuple(shape), _Dtype(code), _, Blob() as blob):
            array.values = _array_values(blob, code, shape)
        case _:
            raise Refused("an object that is neither bytes nor a boolean")


def _array_values(blob: Blob, code: str, shape: tuple[object, ...]) -> Blob | list[bool]:
    if code not in ("u1", "b1"):
        raise Refused(f"a NumPy array of the type {code!r}")
    if sum(side != 1 for side in shape) > 1:
        raise Refused("a NumPy array of several dimensions, such as decoded pixels")
    return blob if code == "u1" else list(map(bool, blob.data))
