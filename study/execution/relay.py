"""The scheduler as the one link between a driver and its workers, which need share nothing else.

It holds the job, which each worker fetches once, and passes results on as events. Dask's own
results would have to be fetched from each worker, which hangs while that worker is cut off or its
fit holds the GIL. Events go by the worker's own connection, ahead of the news that a task ended.
"""

import platform
import uuid
from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

from distributed import Client, Scheduler, SchedulerPlugin, get_worker
from distributed.protocol.serialize import to_serialize
from distributed.utils import sync

from ..errors import require


class Relay:
    """The driver's end. `receive` gets each message of a worker, in the client's thread."""

    def __init__(self, client: Client, payload: bytes, receive: Callable[[Any], None]) -> None:
        self.client, self.payload, self.receive = client, payload, receive
        self.name = f"svmstudy-{uuid.uuid4().hex}"

    def open(self) -> None:
        """Again after each lost connection, since the scheduler then forgets it."""
        theirs = self.client.sync(cast(Any, self.client.scheduler).versions)["host"]["python"]
        require(
            tuple(theirs.split(".")[:2]) == platform.python_version_tuple()[:2],
            f"the scheduler runs Python {theirs}, and this process {platform.python_version()}",
        )
        self.client.subscribe_topic(self.name, lambda event: self.receive(event[1]))
        self.client.register_plugin(_holder(self.name, self.client.id, self.payload), self.name)

    def close(self) -> None:
        self.payload, self.receive = b"", lambda _: None  # the client never lets go of a handler
        if self.client.status == "running":
            with suppress(OSError):  # the scheduler has lost us, and so has cleaned up
                self.client.unsubscribe_topic(self.name)
                self.client.log_event(self.name, None)


def _holder(name: str, driver: str, payload: bytes) -> SchedulerPlugin:
    """A local class travels with its code, so the scheduler needs no svmstudy."""

    class Holder(SchedulerPlugin):
        idempotent = True

        def start(self, scheduler: Scheduler) -> None:  # type: ignore[override]
            self.scheduler = scheduler
            scheduler.task_metadata[name] = {"payload": to_serialize(payload)}  # not copied

        def log_event(self, topic: str, msg: Any) -> None:
            if topic == name:  # Dask would keep the last thousand, as events and as messages sent
                self.scheduler._broker.truncate(name)
                if stream := self.scheduler.client_comms.get(driver):
                    stream.recent_message_log.clear()
                if msg is None:
                    self.remove_client(self.scheduler, driver)

        def remove_client(self, scheduler: Scheduler, client: str) -> None:
            if client == driver:
                scheduler.task_metadata.pop(name, None)
                scheduler.remove_plugin(name)

    return Holder()


def fetch_payload(name: str) -> bytes:
    """On a worker. A ConnectionError says that the scheduler or the driver is out of reach."""
    worker = get_worker()
    try:
        held = sync(worker.loop, worker.scheduler.get_metadata, keys=[name], default=None)
    except OSError as error:
        raise ConnectionError from error
    if held is None:
        raise ConnectionError
    return bytes(held["payload"])


def send_to_driver(name: str, message: Any) -> None:
    """On a worker."""
    worker = get_worker()
    worker.batched_stream.recent_message_log.clear()  # which would keep the last thousand
    worker.log_event(name, message)
