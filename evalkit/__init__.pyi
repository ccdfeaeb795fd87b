from ._support.errors import InputError as InputError
from ._support.errors import NotApplicable as NotApplicable
from .advice.loading import load_dataset as load_dataset
from .data.dataset import Dataset as Dataset
from .data.table import Credit as Credit
from .engine.model_check import check_model as check_model
from .forecast.predicting import predict as predict
from .models.base import Model as Model
from .models.equations import AnalyticalModel as AnalyticalModel
from .models.equations import Terms as Terms
from .models.equations import added as added
from .models.equations import slowest as slowest
from .pipeline import run as run
from .results.folder import Run as Run
from .results.folder import load_run as load_run
from .saved.fitting import fit as fit
from .saved.model import FittedModel as FittedModel
from .saved.model import load_model as load_model

__version__: str

def _load_pyfunc(path: str) -> object: ...
