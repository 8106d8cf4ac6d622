"""Files in object stores, through fsspec, and writing a file whole, there or on disk."""

import glob
import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path, PurePath
from typing import Any

from subdisc_sql.engines.input_guard import will_write
from subdisc_sql.errors import InputError, MissingExtraError

# A local file, or the URL of one in a bucket.
Destination = Path | str

# The extra that has the file system of each scheme.
_EXTRAS = {"s3": "s3", "s3a": "s3", "gs": "gcs", "gcs": "gcs"}
_EXTRAS |= dict.fromkeys(("az", "abfs", "abfss"), "azure")
# The ? of a glob, as in year=202?/month=01, is not followed at once by a name and its value.
_QUERY = r"\?[\w.%&-]*="
_CREDENTIALS_IN_URL = rf"://[^/]*:.*@|{_QUERY}"
_SECRET_VARIABLE = r"(?i)SECRET|TOKEN|PASSWORD|_KEY|CONNECTION_STRING|CREDENTIAL$"
_SHORTEST_SECRET = 8


def is_in_bucket(place: Any) -> bool:
    return isinstance(place, str) and "://" in place and _scheme(place) in _EXTRAS


def matching(pattern: str) -> list[str]:
    """The paths, or the URLs, that match a glob."""
    if not is_in_bucket(pattern):
        return glob.glob(pattern)  # noqa: PTH207 (the pattern may be absolute)
    with reaching(pattern) as system:
        return [_beside(pattern, system, key) for key in system.glob(pattern)]


def is_file(url: str) -> bool:
    with reaching(url) as system:
        return bool(system.isfile(url))


def files_at(url: str) -> list[str]:
    """The URLs of a file, of those in a folder, or of those that a glob takes in."""
    if is_file(url):
        return [url]
    with reaching(url) as system:
        keys = {key for found in system.glob(url) or [url] for key in system.find(found)}
        if not keys and not glob.has_magic(url):
            # The calls above pass over a refusal in silence.
            system.info(url)
        return [_beside(url, system, key) for key in sorted(keys) if not key.endswith("/")]


def read_text(place: str) -> str:
    if not is_in_bucket(place):
        return Path(place).read_text()
    with reaching(place) as system:
        return str(system.read_text(place))


def download(urls: Sequence[str], folder: Path) -> list[Path]:
    """Copy files into a folder, under their own folders, whose names may be partitions."""
    paths = [
        folder.joinpath(*(re.sub(r"^\.\.$", "__", part) for part in url.split("/")[2:]))
        for url in urls
    ]
    with reaching(urls[0]) as system:
        for url, path in zip(urls, paths, strict=True):
            path.parent.mkdir(parents=True, exist_ok=True)
            system.get_file(url, str(path))
    return paths


def destination(output: str | PathLike[str]) -> Destination:
    """Where an output goes. From here on, the command may not read that file."""
    target: Destination = str(output) if is_in_bucket(output) else Path(output).expanduser()
    if isinstance(target, str):
        # A missing extra, or a secret in the URL, should stop a run before its work.
        with reaching(target):
            pass
    will_write(target)
    return target


@contextmanager
def whole_file(target: Destination) -> Iterator[Path]:
    """A draft to write in a `with` block. It becomes the target only if the block succeeds."""
    beside = target.parent if isinstance(target, Path) else None
    with tempfile.TemporaryDirectory(prefix=".subdisc-", dir=beside) as folder:
        draft = Path(folder, PurePath(target).name or "draft").absolute()
        yield draft
        if isinstance(target, Path):
            draft.replace(target)
        else:
            with reaching(target, "write") as system:
                system.put_file(str(draft), target)


@contextmanager
def reaching(url: str, verb: str = "read") -> Iterator[Any]:
    """The file system of a URL. Whatever fails in the `with` block is told without secrets."""
    scheme = _scheme(url)
    if re.search(_CREDENTIALS_IN_URL, url):
        raise InputError(
            f"The {scheme}:// URL holds credentials, which would be stored with the run. "
            "Give them in the environment, or in the provider's own configuration."
        )
    with explained(url, verb):
        try:
            from fsspec.core import url_to_fs

            # A listing kept from an earlier call would hide what has been written since.
            system, _ = url_to_fs(url, use_listings_cache=False)
        except ImportError as error:
            raise MissingExtraError(f"A file at {scheme}://", _EXTRAS[scheme]) from error
        yield system


@contextmanager
def explained(place: str, verb: str = "read") -> Iterator[None]:
    """Each provider's client has errors of its own, which may quote a signed URL or a key."""
    try:
        yield
    except MissingExtraError:
        raise
    except Exception as error:
        is_missing = isinstance(error, FileNotFoundError)
        reason = " ".join(str(error).split()) or type(error).__name__
        reason = f"{reason} does not exist." if is_missing and " " not in reason else reason
        if not reason.startswith(f"Cannot {verb} "):
            reason = f"Cannot {verb} {place}: {reason}"
        raise InputError(_without_secrets(reason)) from None


def _without_secrets(text: str) -> str:
    for variable, value in os.environ.items():
        if re.search(_SECRET_VARIABLE, variable) and len(value) >= _SHORTEST_SECRET:
            text = text.replace(value, "***")
    return re.sub(rf"{_QUERY}[^\s'\"]*|(?<=://)[^\s/]*:[^\s/]*(?=@)", "***", text)


def _scheme(url: str) -> str:
    return url.partition("://")[0]


def _beside(url: str, system: Any, key: str) -> str:
    """The URL of a key, with the scheme and the account of another URL in its bucket."""
    root = "/".join(url.split("/")[:3])
    return root + key.removeprefix(system._strip_protocol(root).rstrip("/"))
