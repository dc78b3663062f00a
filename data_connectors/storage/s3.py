import functools
import os
import random
import shutil
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from operator import methodcaller
from pathlib import Path
from typing import Any

import boto3
import botocore.session
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError, HTTPClientError, IncompleteReadError
from botocore.exceptions import ConnectionError as NoConnectionError

from data_connectors.errors import MissingFileError, StorageError
from data_connectors.storage.base import Store, is_hidden

_CONNECTIONS, _ATTEMPTS_AT_FIRST = 16, 4
_PATIENCE_SECONDS, _FIRST_PAUSE, _LONGEST_PAUSE = 120, 0.1, 5.0
_PASSING_FAULTS = {"RequestTimeout", "ConditionalRequestConflict"}
_REFUSALS = {"403", "AccessDenied", "InvalidAccessKeyId", "SignatureDoesNotMatch", "ExpiredToken"}


class S3Store(Store):
    """Credentials and the endpoint come from boto3's usual sources, such as `AWS_ENDPOINT_URL`."""

    def __init__(self, address: str) -> None:
        self.address = address.rstrip("/")
        self.bucket, _, prefix = self.address.removeprefix("s3://").partition("/")
        self.prefix = f"{prefix}/" if prefix else ""

    def versions(self) -> dict[str, str]:
        items: dict[str, Any] = {}
        page: dict[str, Any] = {"IsTruncated": True}
        while page["IsTruncated"]:  # by hand, so that a fault repeats one page and not all
            after = {"ContinuationToken": page["NextContinuationToken"]} if "NextContinuationToken" in page else {}
            page = self._ask(
                "list", "", methodcaller("list_objects_v2", Bucket=self.bucket, Prefix=self.prefix, **after)
            )
            items |= {item["Key"][len(self.prefix) :]: item for item in page.get("Contents", ())}
        if not items:
            raise MissingFileError(f"{self.address} does not exist: no key in the bucket starts with '{self.prefix}'")
        return {
            key: f"{item['Size']}-{item['ETag']}"
            for key, item in items.items()
            if key and not key.endswith("/") and not any(map(is_hidden, key.split("/")))
        }

    def read(self, key: str, first_bytes: int | None = None) -> bytes:
        return self._read(key, {"Range": f"bytes=0-{first_bytes - 1}"} if first_bytes else {})

    def read_end(self, key: str, last_bytes: int) -> bytes:
        return self._read(key, {"Range": f"bytes=-{last_bytes}"})

    def _read(self, key: str, span: dict[str, str]) -> bytes:
        def get(client: Any) -> bytes:
            try:
                return client.get_object(Bucket=self.bucket, Key=self.prefix + key, **span)["Body"].read()
            except ClientError as error:
                if _code(error) in ("InvalidRange", "416"):  # S3's answer for the start of an empty object
                    return b""
                raise

        return self._ask("read", key, get)

    @contextmanager
    def on_disk(self, key: str) -> Iterator[Path]:
        def download(client: Any) -> None:
            with path.open("wb") as file:
                shutil.copyfileobj(client.get_object(Bucket=self.bucket, Key=self.prefix + key)["Body"], file)

        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, f"copy{Path(key).suffix}")
            try:
                self._ask("read", key, download)
            except OSError as error:
                raise StorageError(f"cannot copy {self.locate(key)} to {path}: {error.strerror}") from error
            yield path

    def write(self, key: str, content: bytes) -> None:
        self._ask("write", key, methodcaller("put_object", Bucket=self.bucket, Key=self.prefix + key, Body=content))

    def create(self, key: str, content: bytes) -> None:
        def put(client: Any) -> None:
            try:
                client.put_object(Bucket=self.bucket, Key=self.prefix + key, Body=content, IfNoneMatch="*")
            except ClientError as error:
                if _code(error) not in ("PreconditionFailed", "412"):
                    raise

        self._ask("write", key, put)

    @contextmanager
    def drafted(self, key: str) -> Iterator[Path]:
        def upload(client: Any) -> None:
            with path.open("rb") as file:
                client.upload_fileobj(file, self.bucket, self.prefix + key)

        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, f"draft{Path(key).suffix}")
            yield path
            if path.exists():
                self._ask("write", key, upload)

    def exists(self, key: str) -> bool:
        try:
            self.read(key, first_bytes=1)  # unlike HEAD, a failed GET says why
        except MissingFileError:
            return False
        return True

    def delete(self, key: str) -> None:
        self._ask("delete", key, methodcaller("delete_object", Bucket=self.bucket, Key=self.prefix + key))

    def map[T, R](self, read: Callable[[T], R], items: Iterable[T]) -> list[R]:
        with ThreadPoolExecutor(_CONNECTIONS) as pool:
            return list(pool.map(read, items))

    def _ask[R](self, action: str, key: str, request: Callable[[Any], R]) -> R:
        where, settings = self.locate(key), (value for name, value in os.environ.items() if name.startswith("AWS_"))
        try:
            return _shared_server(os.getpid(), *settings).ask(request, f"cannot {action} {where}")
        except ClientError as error:
            code = _code(error)
            if code in ("NoSuchKey", "404"):  # an answer that breaks off has only its status
                raise MissingFileError(f"{where} does not exist") from error
            if code == "NoSuchBucket":
                cause = f"there is no bucket '{self.bucket}'"
            elif code in _REFUSALS:
                cause = f"access refused ({code}). Check AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and their rights"
            else:
                cause = str(error)
            raise StorageError(f"cannot {action} {where}: {cause}") from error
        except BotoCoreError as error:
            raise StorageError(f"cannot {action} {where}: {' '.join(str(error).split())}") from error


def _code(error: ClientError) -> str:
    return error.response.get("Error", {}).get("Code", "")


def _is_passing(error: ClientError) -> bool:
    status = error.response["ResponseMetadata"]["HTTPStatusCode"]
    return (status >= 500 and status != 501) or status in (408, 429) or _code(error) in _PASSING_FAULTS


class _Server:
    """Repeats requests. botocore's own retries miss a body that breaks off, pause too long and give up too soon."""

    def __init__(self, client: Any) -> None:
        self._client = client
        self._has_answered = False  # until then, silence more likely means a wrong address
        self._silent_since: float | None = None  # shared, so that all threads give up together

    def ask[R](self, request: Callable[[Any], R], failure: str) -> R:
        started, pause, attempts = time.monotonic(), _FIRST_PAUSE, 0
        while True:
            attempts += 1
            try:
                answer = request(self._client)
                self._has_answered, self._silent_since = True, None
                return answer
            except (ClientError, NoConnectionError, HTTPClientError, IncompleteReadError) as error:
                if isinstance(error, ClientError) and not _is_passing(error):
                    self._has_answered, self._silent_since = True, None
                    raise
                if not self._has_answered and attempts == _ATTEMPTS_AT_FIRST:
                    raise
                self._silent_since = since = self._silent_since or time.monotonic()
                if time.monotonic() - min(since, started) > _PATIENCE_SECONDS:
                    raise StorageError(
                        f"{failure}: S3 has not answered for {_PATIENCE_SECONDS} s ({' '.join(str(error).split())}). "
                        "Once it is back, the same command resumes a run"
                    ) from error
            time.sleep(pause * random.uniform(0.5, 1))
            pause = min(2 * pause, _LONGEST_PAUSE)


@functools.lru_cache(maxsize=4)
def _shared_server(process: int, *settings: str) -> _Server:
    """One client for each process and set of AWS variables: its connections do not survive a fork."""
    retries = {"mode": "standard", "total_max_attempts": 1}
    config = Config(connect_timeout=3, read_timeout=30, max_pool_connections=2 * _CONNECTIONS, retries=retries)
    session = botocore.session.get_session()
    # No date is ever used, and parsing them is a tenth of a GET and most of a listing.
    session.get_component("response_parser_factory").set_parser_defaults(timestamp_parser=str)
    try:
        return _Server(boto3.Session(botocore_session=session).client("s3", config=config))
    except ValueError as error:  # a malformed endpoint
        raise StorageError(f"cannot reach S3: {error}") from error
