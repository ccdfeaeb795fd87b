"""The predictions in NeuSight's artifact."""

import pandas as pd

from evalkit.data.datasets import fetch_dataset, neusight_steps
from evalkit.models.published._lookup import Published


class NeuSightPublished(Published):
    """The authors' own predictions of `neusight-steps` (Lee et al., 2025).

    Parameters
    ----------
    predictor : {"neusight", "habitat", "micro", "roofline"}
        NeuSight, or one of the baselines as its authors ran them. ``micro`` is Li et al.'s.
    """

    dataset = "neusight-steps"
    predictors = neusight_steps.PREDICTORS
    bibtex = neusight_steps.CREDIT.bibtex

    def __init__(self, predictor: str = "neusight") -> None:
        self.predictor = predictor

    def predictions(self) -> pd.DataFrame:
        return neusight_steps.published(fetch_dataset(self.dataset), self.predictor)


MODEL = NeuSightPublished
