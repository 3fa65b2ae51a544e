"""warpreel from Python: run its commands, and read what they write as pandas tables."""

from ._commands import Error, record, replay, sweep
from ._tables import load

__all__ = ["Error", "load", "record", "replay", "sweep"]
