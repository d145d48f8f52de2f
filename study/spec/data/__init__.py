"""From the key `data`, and the keys beside it, to a table of numbers."""

from .scenario import names_data, table_part, with_data_read, with_stored_data

__all__ = ["names_data", "table_part", "with_data_read", "with_stored_data"]
