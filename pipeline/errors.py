"""Errors that a user can fix. Commands print these without a traceback; a bug keeps its own."""


class UserError(Exception):
    """Says what is wrong, where, and what to do next."""


class SettingsError(UserError):
    """A setting is unknown, has a bad value, or does not suit the corpus."""


class CorpusError(UserError):
    """A corpus is absent or cannot be read."""


class WeightsError(UserError):
    """Pretrained weights cannot be had, or do not fit their network."""


class DamagedError(UserError):
    """A stored file no longer holds what was written."""

    def __str__(self) -> str:
        return f"{self.args[0]} is damaged. Delete it and run the workflow again to rebuild it."
