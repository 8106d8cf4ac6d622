"""The members of a SAS transport file, each of which is a table."""

import mmap
import re

from subdisc_sql.sources.readers.files import File, scratch_file
from subdisc_sql.sources.readers.request import Request, chosen_table

_RECORD = 80
# Two header records, and then one with the member's name: 8 characters, or 32 in version 8.
_MEMBER = re.compile(
    rb"HEADER RECORD\*{7}MEMB(?:ER  HEADER RECORD!{7}.{112}SAS {5}(.{8})"
    rb"|V8  HEADER RECORD!{7}.{112}SAS {5}(.{32}))",
    re.DOTALL,
)


def chosen_member(file: File, request: Request) -> tuple[File, str | None]:
    """A file with one member, and that member's name if it had to be chosen.

    pyreadstat would read a second member as rows of the first.
    """
    if not file.path.stat().st_size:
        return file, None
    with (
        file.path.open("rb") as stream,
        mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data,
    ):
        headers = [
            (each.start(), (each[1] or each[2]).decode("latin-1").strip(" \0"))
            for each in _MEMBER.finditer(data)
            if each.start() % _RECORD == 0
        ]
        if not headers or (len(headers) == 1 and not request.options.get("table")):
            return file, None
        starts, names = zip(*headers, strict=True)
        at = names.index(chosen := chosen_table(names, request))
        copy = scratch_file(file.title, request.engine, [".xpt"])
        copy.path.write_bytes(data[: starts[0]] + data[starts[at] : (*starts, None)[at + 1]])
    return copy, chosen
