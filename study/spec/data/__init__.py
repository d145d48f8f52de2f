"""From the key `data`, and the keys beside it, to a table of numbers."""

from .scenario import (
    is_labelled_table,
    names_data,
    table_part,
    with_data_read,
    with_stored_data,
    with_test_data_read,
)

__all__ = [
    "is_labelled_table",
    "names_data",
    "table_part",
    "with_data_read",
    "with_stored_data",
    "with_test_data_read",
]
