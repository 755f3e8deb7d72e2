"""A trouble that lasts, and is said once."""

import logging


class Notice:
    def __init__(self, log: logging.Logger, when_over: str = "") -> None:
        self._log, self._when_over = log, when_over
        self.text = ""

    def set(self, text: str, detail: str = "") -> None:
        """Only a change of `text` is news."""
        if text != self.text:
            self._log.warning("%s%s", text, detail)
        self.text = text

    def clear(self) -> None:
        if self.text and self._when_over:
            self._log.info("%s", self._when_over)
        self.text = ""
