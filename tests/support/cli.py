"""Running the `subdisc` command in this process."""

import io
import json
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass

from subdisc_cli.main import main

# The quickest search, for tests in which the rules are beside the point.
QUICK = ("--method", "top-k", "--depth", "2", "--top", "2")


@dataclass(frozen=True)
class Outcome:
    code: int
    out: str
    err: str

    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


def subdisc(*arguments):
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        code = main([str(argument) for argument in arguments])
    return Outcome(code, out.getvalue(), err.getvalue())
