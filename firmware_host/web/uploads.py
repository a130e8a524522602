"""The picture in a request's body. It is never written to a disk."""

import base64
import io
import json
import re
from dataclasses import dataclass, field
from typing import Any, cast
from urllib.parse import parse_qsl

from python_multipart.multipart import Field, File, create_form_parser

from bitlens.edge.errors import InputError, one_line

LARGEST_UPLOAD = 50_000_000
_MOST_FIELDS = 100
_PICTURE_FIELDS = ("upload", "image", "file")
# curl calls any body a form, and a browser calls JSON plain text, so the content decides.
_FORM, _JSON = re.compile(rb"[\w.%\[\]-]+="), re.compile(rb"\s*\{")
_GZIP = b"\x1f\x8b"
_FILE_NAME = re.compile(rb"[^\0\n]{1,500}\.[A-Za-z]{3,4}")
_NAME_ONLY = "that is a file's name: send its content, for which curl needs an @ before the name"


@dataclass(frozen=True)
class Upload:
    picture: bytes
    name: str = ""
    fields: dict[str, Any] = field(default_factory=dict)


def parse_upload(content_type: str, body: bytes) -> Upload:
    """From a multipart form, from base64 in a form or in JSON, or else the whole body."""
    kind = content_type.partition(";")[0].strip().lower()
    try:
        if kind == "multipart/form-data":
            return _from_multipart(content_type, body)
        if kind == "application/x-www-form-urlencoded" and _FORM.match(body):
            return _from_fields(dict(parse_qsl(body.decode(), max_num_fields=_MOST_FIELDS)))
        if _JSON.match(body):
            if sum(map(body.count, (b",", b"[", b"{"))) > 10 * _MOST_FIELDS:
                raise ValueError("too many fields")  # parsed, they would take gigabytes
            return _from_fields(json.loads(body))
    except InputError:
        raise
    except (ValueError, RecursionError) as error:
        raise InputError(f"the request's form is damaged: {one_line(error)}") from error
    if body.startswith(_GZIP):
        raise InputError("the body is compressed with gzip: send it as it is")
    if _FILE_NAME.fullmatch(body):
        raise InputError(_NAME_ONLY)
    return Upload(body)


def _from_multipart(content_type: str, body: bytes) -> Upload:
    parts: list[Field | File] = []

    def keep(part: Field | File) -> None:
        parts.append(part)
        if len(parts) > _MOST_FIELDS:
            raise ValueError("too many fields")

    headers, in_memory = {"Content-Type": content_type.encode("latin-1")}, len(body)
    parser = create_form_parser(headers, keep, keep, {"MAX_MEMORY_FILE_SIZE": in_memory})
    parser.write(body)
    parser.finalize()
    if not body.rstrip().endswith(b"--") and not any(isinstance(x, File) for x in parts):
        raise ValueError("it ends before its closing boundary")
    values = {_text(x.field_name).lower(): x.value or b"" for x in parts if isinstance(x, Field)}
    # A browser sends a file input that was left empty as a file with no name and no content.
    files = [x for x in parts if isinstance(x, File) and (x.file_name or x.size)]
    if len(files) > 1:
        raise InputError(f"the form has {len(files)} files: send one picture in each request")
    if not files:
        return _from_fields({x: y if x in _PICTURE_FIELDS else _text(y) for x, y in values.items()})
    picture = cast(io.BytesIO, files[0].file_object).getvalue()
    return Upload(picture, _text(files[0].file_name), {x: _text(y) for x, y in values.items()})


def _from_fields(fields: dict[str, Any]) -> Upload:
    given = next((fields.pop(name) for name in _PICTURE_FIELDS if fields.get(name)), None)
    if given is None and "upload_url" in fields:
        raise InputError("this service fetches no addresses: send the picture itself as upload")
    if not isinstance(given, str | bytes):
        raise InputError("the form has no picture: send one as upload")
    if isinstance(given, bytes) and not given.isascii():  # a file that was sent with no name
        return Upload(given, fields=fields)
    text = given if isinstance(given, str) else given.decode()
    if _FILE_NAME.fullmatch(text.encode(errors="replace")):
        raise InputError(_NAME_ONLY)
    try:  # after a data URL's heading; a form that was not escaped has spaces for pluses
        picture = base64.b64decode(text.rpartition(",")[2].replace(" ", "+") + "==", b"-_")
    except ValueError as error:
        raise InputError("upload is neither a file nor base64") from error
    return Upload(picture, fields=fields)


def _text(raw: bytes | None) -> str:
    return (raw or b"").decode(errors="replace")
