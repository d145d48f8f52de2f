"""For each Python that a test starts. Collecting garbage takes a third of its imports' time."""

import atexit
import gc

gc.set_threshold(20_000)
atexit.register(gc.freeze)
