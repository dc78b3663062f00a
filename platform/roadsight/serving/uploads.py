"""Take an image out of a request, within limits of size, time and memory."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager
from typing import NamedTuple

from fastapi import HTTPException, Request
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect

from data_connectors.errors import ImageError, OversizeImageError
from data_connectors.images import upright_size

MAX_BODY_BYTES = 64 << 20
MAX_HELD_BYTES = 8 * MAX_BODY_BYTES  # of all requests under way
UPLOAD_SECONDS = 120

_JPEG_START, MAX_JPEG_HEADER_BYTES = b"\xff\xd8", 4 << 20  # Pillow searches a damaged one byte by byte
_SMALL_BODY_BYTES = 1 << 18


class Upload(NamedTuple):
    content: bytes
    pixels: int
    name: str | None


class Uploads:
    def __init__(self) -> None:
        self._held = 0

    @asynccontextmanager
    async def read(self, request: Request) -> AsyncIterator[Upload]:
        """The body counts against `MAX_HELD_BYTES` for the length of the block."""
        received = 0

        async def chunks() -> AsyncGenerator[bytes]:
            nonlocal received
            _require_allowed_size(int(request.headers.get("content-length", 0)))
            async for chunk in request.stream():
                received, self._held = received + len(chunk), self._held + len(chunk)
                _require_allowed_size(received)
                if self._held > MAX_HELD_BYTES:
                    raise HTTPException(503, "the server holds as many uploads as it may")
                yield chunk

        try:
            content, name = await _receive(request, chunks())
            is_small = len(content) < _SMALL_BODY_BYTES
            yield Upload(content, _pixels(content) if is_small else await asyncio.to_thread(_pixels, content), name)
        finally:
            self._held -= received


def _require_allowed_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise HTTPException(413, f"the body is over {MAX_BODY_BYTES >> 20} MiB")


async def _receive(request: Request, chunks: AsyncGenerator[bytes]) -> tuple[bytes, str | None]:
    try:
        async with asyncio.timeout(UPLOAD_SECONDS):
            if request.headers.get("content-type", "").lower().startswith("multipart/"):
                return await _only_file(MultiPartParser(request.headers, chunks, max_files=1, max_fields=0))
            return b"".join([chunk async for chunk in chunks]), None
    except TimeoutError as error:
        raise HTTPException(408, f"the body did not arrive within {UPLOAD_SECONDS} s") from error
    except ClientDisconnect as error:
        raise HTTPException(400, "the body broke off") from error


async def _only_file(parser: MultiPartParser) -> tuple[bytes, str | None]:
    expected = "a multipart body must hold one file and nothing else; filters go in the query"
    try:
        form = await parser.parse()
    except MultiPartException as error:
        raise HTTPException(400, f"{expected} ({error.message})") from error
    try:
        if not isinstance(file := next(iter(form.values()), None), UploadFile):
            raise HTTPException(400, expected)
        return await file.read(), file.filename
    finally:
        await form.close()


def _pixels(content: bytes) -> int:
    """Reads the header alone, so that most bad bodies are refused before they wait for a replica."""
    if not content:
        raise HTTPException(400, "the image is empty; send a file's bytes")
    try:
        width, height = upright_size(content[:MAX_JPEG_HEADER_BYTES] if content.startswith(_JPEG_START) else content)
    except ImageError as error:
        raise HTTPException(413 if isinstance(error, OversizeImageError) else 400, str(error)) from error
    return width * height
