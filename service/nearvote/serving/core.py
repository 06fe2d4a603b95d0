"""What all the transports of one worker share."""

from pathlib import Path

from nearvote.model.threads import cores
from nearvote.serving.access import Access
from nearvote.serving.budget import Budget
from nearvote.serving.exchange import Call
from nearvote.serving.pool import Pool
from nearvote.serving.registry import Registry
from nearvote.serving.settings import ServeOptions
from nearvote.serving.telemetry.audit import AuditLog
from nearvote.serving.telemetry.call_log import CallLog
from nearvote.serving.telemetry.monitor import Monitor
from nearvote.serving.telemetry.shadow import Shadow
from nearvote_client.errors import NearvoteError, TooLargeError, UnavailableError


class Core:
    def __init__(
        self,
        directories: dict[str, Path],
        options: ServeOptions,
        *,
        fall_back: bool = False,
        copies: Path | None = None,
    ) -> None:
        """`fall_back` and `copies` are as for `Registry`."""
        self.options, self.access = options, Access(options)
        self.registry = Registry(directories, options, fall_back=fall_back, copies=copies)
        self._shadow = self._open_shadow(fall_back)
        self.monitor = Monitor(self.registry, options.metrics_port is not None, self._shadow)
        self.call_log = CallLog(options, self.monitor)
        self.audit = AuditLog(options.audit_log) if options.audit_log else None
        self.budget = Budget(options.max_request_bytes)
        self.pool = Pool(max(1, cores() // options.workers), options.max_backlog, self.monitor)
        self.is_stopping = False
        self.is_refusing = False
        """Set once the drain is over."""

    @property
    def is_serving(self) -> bool:
        """What health says: whether a good call can expect an answer."""
        return not self.is_stopping and (self.audit is None or self.audit.is_writable)

    def admit(self, call: Call) -> None:
        """Raises unless the call may go on."""
        if not call.is_health:
            call.identity = self.access.identify(call)
            if self.is_refusing:
                raise UnavailableError("the server is shutting down")

    def check_size(self, size: int) -> None:
        if size > (limit := self.options.max_request_bytes):
            raise TooLargeError(f"a message may hold {limit:,} bytes, and this one has more; split it")

    def close(self) -> None:
        for part in (self.pool, self.audit, self._shadow):
            if part:
                part.close()

    def _open_shadow(self, fall_back: bool) -> Shadow | None:
        if not self.options.shadow:
            return None
        name, _, version = self.options.shadow.rpartition("=")
        try:
            return Shadow(self.registry.open(self.registry.get(name).name, version), self.options.shadow_rate)
        except NearvoteError:
            if not fall_back:  # A replacement must start even if that version was pruned.
                raise
            return None
