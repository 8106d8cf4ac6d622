"""Making sense of Spark's errors."""

import re

from py4j.protocol import Py4JError, Py4JJavaError, Py4JNetworkError
from pyspark.errors import AnalysisException, PySparkException

from subdisc_sql.engines.base import first_line
from subdisc_sql.errors import EngineError, InputError, SubdiscError

_SIGNS_OF_LOSS = (
    r"StatusCode\.UNAVAILABLE|RETRIES_EXCEEDED|INVALID_HANDLE\.SESSION|NO_ACTIVE_SESSION"
)


def is_lost(error: Exception) -> bool:
    """Whether the server or the JVM is gone."""
    if isinstance(error, Py4JNetworkError | ConnectionError) or type(error) is Py4JError:
        return True
    is_sparks = isinstance(error, PySparkException | Py4JError)
    return is_sparks and bool(re.search(_SIGNS_OF_LOSS, str(error)[:500]))


def explained(error: Exception, statement: str) -> SubdiscError | None:
    """The error to raise in place of Spark's, or None if it is not Spark's."""
    if not isinstance(error, PySparkException | Py4JError):
        return None
    message = f"Spark: {reason(error)}"
    is_input = re.search(r"SQLSTATE: (22|42)", message) or isinstance(error, AnalysisException)
    return InputError(message) if is_input else EngineError(message, statement)


def reason(error: Exception) -> str:
    if isinstance(error, Py4JJavaError):
        cause = error.java_exception
        while cause.getCause() is not None:
            cause = cause.getCause()
        return str(cause.toString()).partition("\n")[0]
    return first_line(error)
