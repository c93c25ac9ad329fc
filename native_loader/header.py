"""Declares the C API to ctypes by reading its headers, so that the two cannot come to differ.

This knows only the C that our headers use: enums with numbered members, structures, function
pointers, and functions that are marked UNITY_API. Each statement declares one name.
"""

from __future__ import annotations

import ctypes
import re
from typing import Any

_NUMBERS: dict[str, Any] = {
    "bool": ctypes.c_bool,
    "double": ctypes.c_double,
    "float": ctypes.c_float,
    "int32_t": ctypes.c_int32,
    "int64_t": ctypes.c_int64,
    "size_t": ctypes.c_size_t,
    "uint64_t": ctypes.c_uint64,
}
_IGNORED = re.compile(r"/\*.*?\*/|^#[^\n]*|\bconst\b", re.DOTALL | re.MULTILINE)
_STATEMENT = re.compile(
    r"typedef (?P<kind>enum|struct) (?P<name>\w+) \{(?P<body>[^}]*)\}"
    r"|typedef (?P<prototype>\w+ \(\*[^;]*);"
    r"|UNITY_API (?P<function>[^;]*);"
)
_FUNCTION = re.compile(r"(.*?) (?:\(\*)?(\w+)\)?\((.*)\)")
_VARIABLE = re.compile(r"(.*) (\w+)(?:\[(\d+)\])?")


class Header:
    """What some headers declare, under its names in C."""

    def __init__(self, source: str) -> None:
        self.types: dict[str, Any] = {}
        self.constants: dict[str, int] = {}
        self.functions: dict[str, tuple[str, list[Any]]] = {}
        """The result of each, as C spells its type, and the types of its arguments."""
        for found in _STATEMENT.finditer(" ".join(_IGNORED.sub(" ", source).split())):
            if found["kind"] == "enum":
                self.types[found["name"]] = ctypes.c_int
                members = re.findall(r"(\w+) = (\d+)", found["body"])
                self.constants |= {name: int(value) for name, value in members}
            elif found["kind"] == "struct":
                fields = [self._field(each) for each in found["body"].split(";")[:-1]]
                name = found["name"]
                self.types[name] = type(name, (ctypes.Structure,), {"_fields_": fields})
            elif found["prototype"]:
                self.types.update([self._field(found["prototype"])])
            else:
                result, name, arguments = self._function(found["function"])
                self.functions[name] = result, list(map(_taking_addresses, arguments))

    def type_of(self, spelling: str) -> Any:
        name = spelling.replace("*", " ").split()[-1]
        if spelling.count("*") > 1:
            return ctypes.POINTER(self.type_of(spelling.replace("*", " ", 1)))
        known = _NUMBERS.get(name) or self.types.get(name)
        if "*" not in spelling:
            return None if name == "void" else known or self.types[name]
        if known:
            return ctypes.POINTER(known)
        return ctypes.c_char_p if name == "char" else ctypes.c_void_p

    def _field(self, declaration: str) -> tuple[str, Any]:
        if "(" in declaration:
            result, name, arguments = self._function(declaration)
            return name, ctypes.CFUNCTYPE(self.type_of(result), *arguments)
        spelling, name, length = _parts(_VARIABLE, declaration)
        return name, self.type_of(spelling) * int(length) if length else self.type_of(spelling)

    def _function(self, declaration: str) -> tuple[str, str, list[Any]]:
        result, name, parameters = _parts(_FUNCTION, declaration)
        arguments = [self._field(each)[1] for each in parameters.split(",") if each != "void"]
        return result, name, arguments


def _parts(pattern: re.Pattern[str], declaration: str) -> tuple[str, ...]:
    found = pattern.fullmatch(declaration.strip())
    assert found, f"cannot read the declaration {declaration!r}"
    return found.groups()


def _taking_addresses(argument: Any) -> Any:
    """Lets an argument that points to numbers take the address of a NumPy array too."""
    return ctypes.c_void_p if getattr(argument, "_type_", None) in _NUMBERS.values() else argument
