"""Requests to an S3 server, with failures in plain words. Keys stay in the environment."""

import os
import re
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from dataclasses import dataclass
from datetime import timedelta
from functools import lru_cache
from itertools import islice
from typing import Any

from ..errors import InputError, StoreError, require
from .storage import Item, Value

try:
    from obstore.exceptions import AlreadyExistsError, BaseError, PreconditionError
    from obstore.store import S3Store
except ImportError:
    raise InputError('a store in S3 needs obstore: pip install "svmstudy[s3]"') from None

AT_ONCE = 16
# How long a request is tried again. A server that has never answered is more likely a typing error.
FIRST_PATIENCE, PATIENCE = 10.0, 120.0
MOST_BREAKS = 10
# With none of these, obstore would look for a cloud's metadata service, and a laptop would hang.
CREDENTIALS = (
    "AWS_ACCESS_KEY_ID",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
    "AWS_METADATA_ENDPOINT",
    "AWS_SKIP_SIGNATURE",
)
ENDPOINTS = ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT")
ENDPOINT = re.compile(r"https?://(\S+@)?([\w.-]+|\[[\da-fA-F:]+\])(:\d+)?(/[\w./%~-]*)?", re.ASCII)

Settings = tuple[str, frozenset[tuple[str, str]]]  # a bucket, and the AWS_ variables
_answered: set[Settings] = set()


class _AbsentError(StoreError):
    """The server has no such key."""


def side_by_side(function: Callable[[Item], Value], items: Iterable[Item]) -> Iterator[Value]:
    """In batches, so that few results wait in memory. Each call sees the caller's context."""
    left, pool = iter(items), ThreadPoolExecutor(AT_ONCE)
    try:
        while batch := [*islice(left, 16 * AT_ONCE)]:
            futures = [pool.submit(copy_context().run, function, item) for item in batch]
            yield from (future.result() for future in futures)
    finally:
        pool.shutdown(cancel_futures=True)


@dataclass(frozen=True)
class Client:
    """Keys count from the top of the bucket. A version is an ETag."""

    bucket: str

    @property
    def settings(self) -> Settings:
        names = (name for name in os.environ if name.startswith("AWS_"))
        return self.bucket, frozenset((name, os.environ[name]) for name in names)

    def get(self, key: str) -> tuple[bytes, str | None] | tuple[None, None]:
        """With its version."""

        def get(store: S3Store) -> tuple[bytes, str | None]:
            found = store.get(key)
            version = found.meta["e_tag"]
            return bytes(found.bytes()), version

        with suppress(_AbsentError):
            return self._request(key, get)
        return None, None

    def put(self, key: str, data: bytes) -> str | None:
        return self._request(key, lambda store: store.put(key, data))["e_tag"]

    def swap(self, key: str, data: bytes, version: str | None) -> bool:
        """Only over that version, or with None over nothing. If an answer is lost, the next try
        meets the first, so False does not prove that nothing was written."""
        mode: Any = {"e_tag": version} if version else "create"

        def swap(store: S3Store) -> bool:
            with suppress(AlreadyExistsError, PreconditionError):
                store.put(key, data, mode=mode)
                return True
            return False

        with suppress(_AbsentError):
            return self._request(key, swap)
        return False

    def copy(self, key: str, to: str) -> bool:
        """False if there is no such key."""
        try:
            self._request(to, lambda store: store.copy(key, to))
        except _AbsentError:
            return False
        except StoreError as error:
            # SeaweedFS calls that an invalid argument.
            if "InvalidArgument" not in str(error) or self.get(key)[0] is not None:
                raise
            return False
        return True

    def delete(self, keys: Sequence[str]) -> None:
        if keys:
            self._request(keys[0], lambda store: store.delete(keys))

    def level(self, prefix: str) -> tuple[list[str], list[str]]:
        """The keys and the prefixes directly below."""
        found = self._request(prefix, lambda store: store.list_with_delimiter(prefix))
        keys, prefixes = [each["path"] for each in found["objects"]], [*found["common_prefixes"]]
        # Some servers go on listing a prefix whose keys were all deleted.
        if prefixes and not keys and not self._request(prefix, lambda s: any(s.list(prefix))):
            return [], []
        return keys, prefixes

    def below(self, prefix: str) -> list[str]:
        found = self._request(prefix, lambda store: store.list(prefix).collect())
        return [each["path"] for each in found]

    def _request(self, key: str, ask: Callable[[S3Store], Value]) -> Value:
        """obstore tries again after any passing error, except an answer that breaks off."""
        settings, breaks = self.settings, 0
        while True:
            patience = PATIENCE if settings in _answered else FIRST_PATIENCE
            try:
                answer = ask(_connect(settings, patience))
            except InputError:
                raise
            except (BaseError, OSError, ValueError) as error:
                if "response body" in str(error) and (breaks := breaks + 1) < MOST_BREAKS:
                    time.sleep(patience * breaks**2 / 1000)
                    continue
                message = f"s3://{self.bucket}/{key}: {self._cause(error)}"
                if not isinstance(error, FileNotFoundError) or "NoSuchBucket" in str(error):
                    _answered.discard(settings)  # so that those in line do not each wait as long
                    raise StoreError(message) from None
                _answered.add(settings)
                raise _AbsentError(message) from None
            _answered.add(settings)
            return answer

    def _cause(self, error: Exception) -> str:
        """Never the server's own words, which may quote the key and the token of the request."""
        text, server = str(error), re.sub(r"//.*@", "//", _endpoint()) or "Amazon S3"
        code = re.search(
            r"<Code>(\w+)</Code>|status code: (\d+ [A-Za-z ]+)(?!.*<Code>)", text, re.S
        )
        said = (code[1] or code[2]) if code else ""
        if said == "NoSuchBucket":
            return f'{server} has no bucket "{self.bucket}". Make it first'
        if re.search(r"status code: 40[13]", text) or "Token" in said:
            return (
                f"{server} refuses the request ({said}). Check AWS_ACCESS_KEY_ID and "
                "AWS_SECRET_ACCESS_KEY, and that they may list, read and write the bucket"
            )
        if "configured region" in text or said == "AuthorizationHeaderMalformed":
            return f"{server} has the bucket in another region. Set AWS_REGION"
        if not said and "Error performing" not in text and "HTTP error" not in text:
            return f"the URL or an AWS_ variable is not valid ({text.splitlines()[0]})"
        failed = f"answers {said}" if said else "does not answer. Check AWS_ENDPOINT_URL"
        if not said and "InvalidCertificate" in text:
            failed = "has a certificate that is not trusted. Name its issuer in SSL_CERT_FILE"
        return f"{server} {failed}. What was stored is intact"


def _endpoint() -> str:
    return next((os.environ[name] for name in ENDPOINTS if os.environ.get(name)), "")


@lru_cache(maxsize=16)
def _connect(settings: Settings, patience: float) -> S3Store:
    """obstore reads the variables itself. They are among the arguments so that a change counts."""
    require(
        any(map(os.environ.get, CREDENTIALS)),
        "a store in S3 needs AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY in the environment. For "
        "the role of an EC2 instance, set AWS_METADATA_ENDPOINT. ~/.aws is not read",
    )
    # On any of these obstore would panic.
    for name, value in sorted(settings[1]):
        require(
            value.isprintable(),
            f"{name} holds a line break, or another character that is not printed",
        )
        require(
            name not in ENDPOINTS or ENDPOINT.fullmatch(value),
            f"{name} must be a URL such as https://HOST:PORT, with no spaces",
        )
    return S3Store(
        settings[0],
        client_options={"allow_http": _endpoint().startswith("http://")},
        retry_config={
            "max_retries": 1000,
            "retry_timeout": timedelta(seconds=patience),
            "backoff": {"max_backoff": timedelta(seconds=max(patience / 20, 0.2))},
        },
    )
