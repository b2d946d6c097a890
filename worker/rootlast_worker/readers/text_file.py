"""Opens a text file, which may be compressed."""

import contextlib
import io
import lzma
from collections.abc import Iterator
from pathlib import PurePosixPath

import pyarrow as pa

from rootlast_worker.readers.options import InputError, ReaderOptions
from rootlast_worker.readers.pinned_file import PinnedFile

_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
_BUFFER_BYTES = 4 << 20


@contextlib.contextmanager
def open_text(file: PinnedFile, options: ReaderOptions) -> Iterator[io.TextIOWrapper]:
    """The stream omits a byte-order mark, and keeps line endings."""
    suffix = PurePosixPath(file.segment.path).suffix.lower()
    buffer_size = min(_BUFFER_BYTES, file.segment.size + 1)
    stream = pa.input_stream(file.open(), _CODECS.get(suffix), buffer_size)
    is_utf8 = options.encoding.lower().replace("-", "") == "utf8"
    encoding = "utf-8-sig" if is_utf8 else options.encoding
    source = lzma.LZMAFile(stream) if suffix == ".xz" else stream  # noqa: SIM115
    try:
        with stream, io.TextIOWrapper(source, encoding, newline="") as text:
            yield text
    except UnicodeError as error:
        raise InputError(
            f"The file is not {options.encoding} text ({error}). Set transform.encoding to its "
            "encoding, such as cp1252 or utf-16."
        ) from error
    except lzma.LZMAError as error:
        raise InputError(f"The file cannot be decompressed: {error}") from error
