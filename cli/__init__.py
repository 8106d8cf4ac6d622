"""The `subdisc` command: parse, call the library, print."""
