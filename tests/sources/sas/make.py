"""Writes the SAS files in this folder, which pyreadstat can read but not write.

It calls libreadstat.so.1, built from the ReadStat sources that come with pyreadstat 1.3.8.
The catalogs of ReadStat 1.1.8 cannot be read back.
"""

import ctypes
from contextlib import contextmanager
from ctypes import c_char, c_double, c_long, c_size_t, c_ssize_t, c_void_p
from pathlib import Path

STRING, DOUBLE, ROW_COMPRESSION = 0, 5, 1
LABELS = {"SEX": {1: "man", 2: "woman"}, "$AREA": {"N": "North", "S": "South"}}
# A letter among numbers is a special missing value.
VARIABLES = {
    "sex": ("SEX5.", [1, 2, "A", 2]),
    "area": ("$AREA", ["N", "S", "N", "W"]),
    "pay": ("DOLLAR8.2", [1.234, "Z", 2, 3]),
    "month": ("MONYY7.", [23_376, 23_407, 0, -31]),
}

library = ctypes.CDLL("libreadstat.so.1")


def call(name, *arguments):
    function = getattr(library, f"readstat_{name}")
    function.restype = c_void_p
    return c_void_p(function(*(x.encode() if isinstance(x, str) else x for x in arguments)))


@contextmanager
def writing(name):
    with Path(__file__).with_name(name).open("wb") as file:
        callback = ctypes.CFUNCTYPE(c_ssize_t, c_void_p, c_size_t, c_void_p)
        write = callback(lambda data, size, _: file.write(ctypes.string_at(data, size)))
        writer = call("writer_init")
        call("set_data_writer", writer, write)
        yield writer
        call("end_writing", writer)


with writing("formats.sas7bcat") as writer:
    for name, labels in LABELS.items():
        found = call("add_label_set", writer, STRING if name[0] == "$" else DOUBLE, name)
        for code, label in labels.items():
            if name[0] == "$":
                call("label_string_value", found, code, label)
            else:
                call("label_double_value", found, c_double(code), label)
    call("begin_writing_sas7bcat", writer, None)

with writing("survey.sas7bdat") as writer:
    call("writer_set_compression", writer, ROW_COMPRESSION)
    handles = {}
    for name, (form, _) in VARIABLES.items():
        kind = STRING if form[0] == "$" else DOUBLE
        handles[name] = call("add_variable", writer, name, kind, c_size_t(8))
        call("variable_set_format", handles[name], form)
    call("begin_writing_sas7bdat", writer, None, c_long(4))
    for row in range(4):
        call("begin_row", writer)
        for name, (form, values) in VARIABLES.items():
            value = values[row]
            if form[0] == "$":
                call("insert_string_value", writer, handles[name], value)
            elif isinstance(value, str):
                call("insert_tagged_missing_value", writer, handles[name], c_char(ord(value)))
            else:
                call("insert_double_value", writer, handles[name], c_double(value))
        call("end_row", writer)
