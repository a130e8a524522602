"""What is wrong right now, for the page, the health check and the log."""

import logging

_log = logging.getLogger(__name__)


class Faults:
    """Each part sets and clears its own entry, such as `camera:entry`. Changes are logged once."""

    def __init__(self, quiet: bool = False) -> None:
        self._quiet = quiet
        self._causes: dict[str, str] = {}

    def set(self, part: str, cause: str | None) -> None:
        if cause is None:
            if self._causes.pop(part, None):
                _log.info("%s: recovered", part)
        elif self._causes.get(part) != cause:
            self._causes[part] = cause
            _log.log(logging.DEBUG if self._quiet else logging.WARNING, "%s: %s", part, cause)

    def current(self) -> dict[str, str]:
        return dict(self._causes)
