"""A process's connection to S3, which repeats the requests that fail for a passing reason."""

import functools
import os
import random
import time
from collections.abc import Callable
from typing import Any

import boto3
import botocore.session
import urllib3.exceptions
from botocore import UNSIGNED
from botocore.config import Config
from botocore.exceptions import (
    ClientError,
    FlexibleChecksumError,
    HTTPClientError,
    IncompleteReadError,
    ResponseStreamingError,
)
from botocore.exceptions import ConnectionError as NoConnectionError

from data_connectors.errors import StorageError

CONNECTIONS = 16
# botocore lets urllib3's own error through where TLS fails within a body.
BROKEN_BODY = (IncompleteReadError, ResponseStreamingError, urllib3.exceptions.HTTPError)
BROKEN_CONNECTION = (*BROKEN_BODY, NoConnectionError, HTTPClientError)

_ATTEMPTS_AT_FIRST, MAX_MISMATCHES = 4, 8
_PATIENCE_SECONDS, _FIRST_PAUSE, MAX_PAUSE = 120, 0.1, 5.0
_PASSING_FAULTS = {"RequestTimeout", "IncompleteBody", "ConditionalRequestConflict", "OperationAborted"}
_MISMATCHES = {"BadDigest", "XAmzContentSHA256Mismatch", "XAmzContentChecksumMismatch"}


class Client:
    """botocore's own retries miss a body that breaks off, pause too long and give up too soon."""

    def __init__(self, client: Any, is_anonymous: bool) -> None:
        self._client = client
        self.is_anonymous = is_anonymous
        self._has_answered = False  # until then, silence more likely means a wrong address
        self._outage: tuple[float, float] | None = None  # its first and last fault; shared, so threads give up together

    def ask[R](self, request: Callable[[Any], R], failure: str) -> R:
        pause, faults, mismatches, first_fault = _FIRST_PAUSE, 0, 0, None
        while True:
            try:
                answer = request(self._client)
                self._has_answered, self._outage = True, None
                return answer
            except (ClientError, FlexibleChecksumError, *BROKEN_CONNECTION) as error:
                self._has_answered |= isinstance(error, (ClientError, FlexibleChecksumError, *BROKEN_BODY))
                if _is_mismatch(error):
                    if (mismatches := mismatches + 1) == MAX_MISMATCHES:
                        raise StorageError(f"{failure}: its checksum was wrong {mismatches} times running") from error
                elif isinstance(error, ClientError) and not _is_passing(error):
                    self._outage = None
                    raise
                elif (faults := faults + 1) == _ATTEMPTS_AT_FIRST and not self._has_answered:
                    raise
                else:
                    now = time.monotonic()
                    first_fault = first_fault or now
                    if now - min(first_fault, self._outage_start(now)) > _PATIENCE_SECONDS:
                        raise StorageError(
                            f"{failure}: S3 has not answered for {_PATIENCE_SECONDS} s ({one_line(error)}). "
                            "Once it is back, the same command resumes a run"
                        ) from error
            time.sleep(pause * random.uniform(0.5, 1))
            pause = min(2 * pause, MAX_PAUSE)

    def _outage_start(self, now: float) -> float:
        """A fault that comes long after the last one starts another outage."""
        first, last = self._outage or (now, now)
        start = first if now - last < _PATIENCE_SECONDS / 2 else now
        self._outage = start, now
        return start


def code_of(error: ClientError) -> str:
    """S3's code for an error, such as NoSuchKey."""
    return error.response.get("Error", {}).get("Code", "")


def one_line(error: Exception) -> str:
    return " ".join(str(error).split())


def _is_mismatch(error: Exception) -> bool:
    return code_of(error) in _MISMATCHES if isinstance(error, ClientError) else isinstance(error, FlexibleChecksumError)


def _is_passing(error: ClientError) -> bool:
    status = error.response["ResponseMetadata"]["HTTPStatusCode"]
    return (status >= 500 and status != 501) or status in (408, 429) or code_of(error) in _PASSING_FAULTS


def shared_client() -> Client:
    """One for each process and set of AWS variables: its connections do not survive a fork."""
    return _connect(os.getpid(), *(item for item in os.environ.items() if item[0].startswith("AWS_")))


@functools.lru_cache(maxsize=4)
def _connect(process: int, *settings: tuple[str, str]) -> Client:
    session = botocore.session.get_session()
    # No date is ever used, and parsing them is a tenth of a GET and most of a listing.
    session.get_component("response_parser_factory").set_parser_defaults(timestamp_parser=str)
    is_anonymous = session.get_credentials() is None
    config = Config(
        connect_timeout=3,
        read_timeout=30,
        max_pool_connections=2 * CONNECTIONS,
        retries={"mode": "standard", "total_max_attempts": 1},
    )
    if is_anonymous:
        config = config.merge(Config(signature_version=UNSIGNED))
    try:
        return Client(boto3.Session(botocore_session=session).client("s3", config=config), is_anonymous)
    except ValueError as error:  # a malformed endpoint
        raise StorageError(f"cannot reach S3: {error}") from error
