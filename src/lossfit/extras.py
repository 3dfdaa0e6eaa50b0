"""Optional libraries, and how to install one that is missing."""

from collections.abc import Iterator
from contextlib import contextmanager


class NotInstalled(ModuleNotFoundError, ValueError):
    """A failed import; or, to `fit` and `load`, a request that cannot be met."""


@contextmanager
def needed(extra: str, by: str, also: tuple[str, ...] = ()) -> Iterator[None]:
    """Surrounds the import of the library named `extra`, or of others that the extra brings."""
    try:
        yield
    except ModuleNotFoundError as error:
        if (missing := str(error.name).partition(".")[0]) not in (extra, *also):
            raise
        message = f"{by} needs {missing}: pip install 'lossfit[{extra}]'"
        raise NotInstalled(message, name=missing) from None
