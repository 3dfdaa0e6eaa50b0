"""Reading and writing the command line's data files."""

from lossfit.tables.kinds import Kind
from lossfit.tables.read import read_table
from lossfit.tables.table import Table
from lossfit.tables.write import write_table

__all__ = ["Kind", "Table", "read_table", "write_table"]
