"""The model that Pöppl and Herz compare their own against."""

import pandas as pd

from evalkit.models.analytical.cache_aware import CacheAware
from evalkit.models.poppl_costs import without_caches


class CacheUnaware(CacheAware):
    """The cache-aware model, with cached reads charged as continuous ones (Pöppl and Herz, 2015).

    In the style of the authors' variant. Its costs are fitted afresh, so that the comparison with
    ``cache-aware`` is fair.
    """

    def classes(self, counts: pd.DataFrame) -> pd.DataFrame:
        return without_caches(counts)


MODEL = CacheUnaware
