"""The predictions in PipeWeave's artifact."""

import pandas as pd

from evalkit.data.datasets import fetch_dataset, llm_steps
from evalkit.models.published._lookup import Published


class PipeWeavePublished(Published):
    """The authors' own predictions of `llm-steps` (Zhang et al., 2026).

    Parameters
    ----------
    predictor : {"pipeweave", "neusight", "habitat", "linear", "roofline"}
        PipeWeave, or one of the baselines as its authors ran them.
    """

    dataset = "llm-steps"
    predictors = llm_steps.PREDICTORS
    bibtex = llm_steps.CREDIT.bibtex

    def __init__(self, predictor: str = "pipeweave") -> None:
        self.predictor = predictor

    def predictions(self) -> pd.DataFrame:
        return llm_steps.published(fetch_dataset(self.dataset), self.predictor)


MODEL = PipeWeavePublished
