"""Linear regression."""

from sklearn.linear_model import LinearRegression

from evalkit.models.regressor import BuiltInRegressor


class Linear(BuiltInRegressor):
    """Least squares on log features and log time: a product of powers.

    Counters are often near copies of one another. Directions with under a thousandth of the largest
    singular value are left out, since their coefficients are noise that explodes on a new kernel.
    ``tol`` sets that share.
    """

    fitted = "a weight for each feature"

    def default_regressor(self) -> LinearRegression:
        return LinearRegression(tol=1e-3)


MODEL = Linear
