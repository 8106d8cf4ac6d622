"""The flags that say how to reach and read a source: one for each of `SourceOptions`."""

from .flags import Flag, FlagSet

SOURCE_FLAGS: FlagSet = {
    "Databases": {
        "table": Flag(str, "NAME", "The table or view to read from a database."),
        "query": Flag(str, "SQL", "A SELECT to read in place of a table."),
        "scratch_schema": Flag(
            str, "NAME", "A schema for working tables, where temporary ones are not allowed."
        ),
        "threads": Flag(int, "N", "How many threads the engine may use.", default="all cores"),
        "memory_limit": Flag(str, "SIZE", "How much memory the engine may use, such as 2GB."),
    },
    "Reading files": {
        "file_format": Flag(
            str, "NAME", "csv, tsv, parquet, jsonl, xlsx or arff, if the name does not tell."
        ),
        "delimiter": Flag(str, "CHAR", "The character between fields, or tab.", default="detected"),
        "decimal": Flag(str, "CHAR", "The decimal mark: a point or a comma."),
        "date_format": Flag(str, "FORMAT", "How dates are written, such as %d/%m/%Y."),
        "encoding": Flag(str, "NAME", "The text encoding, such as latin-1.", default="utf-8"),
        "null": Flag(list[str], "TEXT", "Text that means a missing value. Repeatable."),
        "text": Flag(list[str], "COL", "Read this column as labels, exactly as typed. Repeatable."),
        "skip_rows": Flag(int, "N", "How many lines stand above the header."),
        "sheet": Flag(str, "NAME", "A workbook's sheet, by name or from 1.", default="the first"),
    },
}
