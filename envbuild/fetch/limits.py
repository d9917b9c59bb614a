"""Receiving and unpacking no more than a stated size, in little memory."""

from collections.abc import Iterable, Iterator

from envbuild.fetch.http import Failure

# A slice of a zstd stream unpacks to 16 MiB at most.
_SLICE = 512


class NotPacked(Failure):
    pass


def too_large(limit: int) -> Failure:
    size = f"{limit >> 30} GiB" if limit >> 30 else f"{limit >> 20} MiB"
    return Failure(f"it is larger than the limit of {size}")


def limited(blocks: Iterable[bytes], limit: int) -> Iterator[bytes]:
    size = 0
    for block in blocks:
        if (size := size + len(block)) > limit:
            raise too_large(limit)
        yield block


def decompressed(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """The content of one or more zstd frames."""
    import zstandard

    decompressor = zstandard.ZstdDecompressor()
    frame = decompressor.decompressobj()
    try:
        for block in blocks:
            for start in range(0, len(block), _SLICE):
                pending = block[start : start + _SLICE]
                while pending:
                    frame = decompressor.decompressobj() if frame.eof else frame
                    yield frame.decompress(pending)
                    pending = frame.unused_data
    except zstandard.ZstdError as error:
        raise NotPacked(f"it is damaged: {error}") from None
    if not frame.eof:
        raise Failure("it is truncated", 3)
