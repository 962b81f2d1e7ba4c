"""An exception for each status of the library. All carry its message."""


class Error(Exception):
    """The base of all that cpumoe raises."""


class ArgumentError(Error, ValueError):
    """An array or option is wrong."""


class UnsupportedError(Error):
    """Well formed, but beyond this library or this CPU."""


class FileError(Error, OSError):
    """A file can't be opened or is damaged, or the system refused a thread."""


class NotFoundError(Error, LookupError):
    """The model has no such MoE layer or matrix."""


class OutOfMemoryError(Error, MemoryError):
    """The library found no memory for a workspace or a model's tables."""


BY_STATUS: dict[int, type[Error]] = {
    1: ArgumentError,
    2: UnsupportedError,
    3: FileError,
    4: OutOfMemoryError,
    5: FileError,
    6: NotFoundError,
}
