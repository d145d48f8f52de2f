"""Limits, far above real use. Input past one is refused before any work is done."""

FILE_BYTES = 1_000_000
LABEL_BYTES = 200
GRID_VALUES = 10_000
GRID_CELLS = 100_000  # the product of one method's grids
SWEEP_CELLS = 10_000  # distribution cells times loss cells
GROUPS = 2_000
SAMPLE_SIZE = 2**26
LEFT_OUT_SIZE = 10_000  # n, where leave-one-out has no closed form
REPLICATES = 10_000_000
BLOCK = 10_000
FITS_IN_CHUNK = 1_000_000
VECTOR_VALUES_IN_CHUNK = 2**26
CHUNKS = 100_000_000
FITS = 10_000_000_000
POINTS = 2**22
CLASSES = 50
COVARIANCE_ROWS = 1000
TABLE_VALUES = 50_000_000  # rows times columns, or those that a sparse table stores
SPARSE_COLUMNS = 2_000_000
TABLE_BYTES = 1_000_000_000
