"""Support vector regression."""

from sklearn.svm import SVR

from evalkit.models.regressor import BuiltInRegressor


class Svr(BuiltInRegressor):
    """Support vector regression on standardised log features and log time.

    The kernel is radial; Amaris et al. used ``kernel: linear``. Fitting is quadratic in the rows.
    """

    fitted = "support vectors"
    standardise_time = True

    def default_regressor(self) -> SVR:
        return SVR()


MODEL = Svr
