"""Linear regression."""

from sklearn.linear_model import LinearRegression

from evalkit.models.learned._regressor import LogRegressor


class Linear(LogRegressor):
    """Least squares on log features and log time: a product of powers."""

    def regressor(self) -> LinearRegression:
        return LinearRegression()


MODEL = Linear
