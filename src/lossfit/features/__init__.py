"""Turning a table of any library into the float32 matrix that engines train on."""

from lossfit.features.columns import DATE_PARTS, Column, Features
from lossfit.features.table import MAX_COLUMNS, Table, as_table

__all__ = ["DATE_PARTS", "MAX_COLUMNS", "Column", "Features", "Table", "as_table"]
