"""Reading and writing the command line's data files."""

from lossfit.tables.files import files_named
from lossfit.tables.kinds import Kind
from lossfit.tables.read import read_batches, read_table
from lossfit.tables.table import Table
from lossfit.tables.write import write_batches, write_table

__all__ = [
    "Kind",
    "Table",
    "files_named",
    "read_batches",
    "read_table",
    "write_batches",
    "write_table",
]
