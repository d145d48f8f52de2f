"""The fields of a store. Each is one declaration, in the file for its kind."""

# The order of declaration is the order of a store's fields, so these stay in this order.
from . import population_fields, sample_fields  # noqa: F401

# isort: split
from . import coefficients, curve, probability  # noqa: F401

# isort: split
from . import rare_classes  # noqa: F401
from .base import MEASURES, Measure
from .case import Case
from .own import own_measure, returned_measure
from .trial import Trial

__all__ = ["MEASURES", "Case", "Measure", "Trial", "own_measure", "returned_measure"]
