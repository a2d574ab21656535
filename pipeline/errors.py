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
        path = self.args[0]
        if path.suffix == ".h5":
            return f"{path} is damaged. Delete work/*/{path.name} and {path}, then run again."
        return f"{path} is damaged. Copy it again, or delete it and run the workflow again."
