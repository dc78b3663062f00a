import math
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from operator import methodcaller
from pathlib import Path
from typing import Any, BinaryIO

from botocore.exceptions import BotoCoreError, ClientError, FlexibleChecksumError

from data_connectors.errors import MissingFileError, StorageError
from data_connectors.storage.base import Store, is_hidden
from data_connectors.storage.s3_client import BROKEN_CONNECTION, CONNECTIONS, code_of, one_line, shared_client

MIN_PART_BYTES, MAX_PARTS = 8 << 20, 10_000
_RIGHTS = {"list": "s3:ListBucket", "read": "s3:GetObject", "write": "s3:PutObject", "delete": "s3:DeleteObject"}
_WRONG_CREDENTIALS = {"InvalidAccessKeyId", "SignatureDoesNotMatch", "ExpiredToken", "InvalidToken"}
_CREDENTIALS = "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"


class S3Store(Store):
    """Credentials and the endpoint come from boto3's usual sources. With no credentials, public buckets open."""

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
                if code_of(error) in ("InvalidRange", "416"):  # S3's answer for the start of an empty object
                    return b""
                raise

        return self._ask("read", key, get)

    @contextmanager
    def on_disk(self, key: str) -> Iterator[Path]:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, f"copy{Path(key).suffix}")
            try:
                with path.open("wb") as file:
                    self._download(key, file)
            except OSError as error:
                raise StorageError(f"cannot copy {self.locate(key)} to {path}: {error.strerror}") from error
            yield path

    def _download(self, key: str, file: BinaryIO) -> None:
        """A transfer that breaks off goes on from there."""
        version = None

        def reaches_end(client: Any) -> bool:
            nonlocal version
            start = file.tell()
            rest = {"Range": f"bytes={start}-", "IfMatch": version} if start else {}
            answer = client.get_object(Bucket=self.bucket, Key=self.prefix + key, **rest)
            version = answer["ETag"]
            try:
                shutil.copyfileobj(answer["Body"], file)
            except FlexibleChecksumError:
                file.truncate(file.seek(0))
                raise
            except BROKEN_CONNECTION:
                if file.tell() == start:
                    raise
            return file.tell() == start + answer["ContentLength"]

        while not self._ask("read", key, reaches_end):
            pass

    def write(self, key: str, content: bytes) -> None:
        self._ask("write", key, methodcaller("put_object", Bucket=self.bucket, Key=self.prefix + key, Body=content))

    def create(self, key: str, content: bytes) -> None:
        def put(client: Any) -> None:
            try:
                client.put_object(Bucket=self.bucket, Key=self.prefix + key, Body=content, IfNoneMatch="*")
            except ClientError as error:
                if code_of(error) not in ("PreconditionFailed", "412"):
                    raise

        self._ask("write", key, put)

    @contextmanager
    def drafted(self, key: str) -> Iterator[Path]:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, f"draft{Path(key).suffix}")
            yield path
            if not path.exists():
                return
            try:
                self._upload(key, path)
            except StorageError as error:
                kept = path.rename(Path(tempfile.mkdtemp(prefix="roadsight-"), Path(key).name))
                raise StorageError(f"{error}. The finished file is kept at {kept}") from error

    def _upload(self, key: str, path: Path) -> None:
        """In parts, each repeated by itself. boto3's uploader would start afresh after any fault."""
        size = path.stat().st_size
        if size <= MIN_PART_BYTES:
            self.write(key, path.read_bytes())
            return
        part_bytes, mark = max(MIN_PART_BYTES, math.ceil(size / MAX_PARTS)), {"upload": uuid.uuid4().hex}
        target = {"Bucket": self.bucket, "Key": self.prefix + key}
        begun = self._ask("write", key, methodcaller("create_multipart_upload", **target, Metadata=mark))
        upload = {**target, "UploadId": begun["UploadId"]}

        def send(number: int) -> dict[str, Any]:
            with path.open("rb") as file:
                file.seek((number - 1) * part_bytes)
                request = methodcaller("upload_part", **upload, PartNumber=number, Body=file.read(part_bytes))
            return {"PartNumber": number, "ETag": self._ask("write", key, request)["ETag"]}

        def complete(client: Any) -> None:
            try:
                client.complete_multipart_upload(**upload, MultipartUpload={"Parts": parts})
            except ClientError as error:  # an earlier attempt may have got through, and its answer been lost
                stored = client.head_object(**target)["Metadata"] if code_of(error) == "NoSuchUpload" else {}
                if mark["upload"] not in stored.values():
                    raise

        try:
            parts = self.map(send, range(1, math.ceil(size / part_bytes) + 1))
            self._ask("write", key, complete)
        except BaseException:
            with suppress(StorageError):  # left there, the parts would be charged for
                self._ask("write", key, methodcaller("abort_multipart_upload", **upload))
            raise

    def exists(self, key: str) -> bool:
        try:
            self.read(key, first_bytes=1)  # unlike HEAD, a failed GET says why
        except MissingFileError:
            return False
        return True

    def delete(self, key: str) -> None:
        self._ask("delete", key, methodcaller("delete_object", Bucket=self.bucket, Key=self.prefix + key))

    def map[T, R](self, read: Callable[[T], R], items: Iterable[T]) -> list[R]:
        with ThreadPoolExecutor(CONNECTIONS) as pool:
            return list(pool.map(read, items))

    def _ask[R](self, action: str, key: str, request: Callable[[Any], R]) -> R:
        failure = f"cannot {action} {self.locate(key)}"
        try:
            return shared_client().ask(request, failure)
        except ClientError as error:
            if code_of(error) in ("NoSuchKey", "404"):  # an answer that breaks off has only its status
                raise MissingFileError(f"{self.locate(key)} does not exist") from error
            raise StorageError(f"{failure}: {self._cause(action, error)}") from error
        except BotoCoreError as error:
            raise StorageError(f"{failure}: {one_line(error)}") from error

    def _cause(self, action: str, error: ClientError) -> str:
        code = code_of(error)
        if code == "NoSuchBucket":
            return f"there is no bucket '{self.bucket}'"
        if code == "PreconditionFailed":
            return "it was replaced while it was being read"
        if code in _WRONG_CREDENTIALS:
            return f"access refused ({code}). Check {_CREDENTIALS}"
        if code not in ("403", "AccessDenied"):
            return one_line(error)
        said = error.response["Error"].get("Message") or code  # AWS names any other right there, such as kms:Decrypt
        needs = f"access refused ({said}). It needs the right {_RIGHTS[action]} on the bucket '{self.bucket}'"
        if action == "read":
            needs += f", and {_RIGHTS['list']} to tell that a file is absent"
        return f"{needs}. No credentials were found: set {_CREDENTIALS}" if shared_client().is_anonymous else needs
