"""What one worker checks before any fits."""

import socket

from ..errors import InputError
from .job import unpack


def preflight(payload: bytes) -> None:
    job = unpack(payload)
    for array in job.arrays:
        try:
            array.require_writable()
        except OSError as error:
            reason = getattr(error.__cause__ or error, "strerror", None)
            cause, root = f" ({reason})" if reason else "", array.storage.locate()
            raise InputError(
                f"the worker on {socket.gethostname()} cannot see or write the store {root}"
                f"{cause}. It must lie on a file system that all workers share, at the same path"
            ) from None
