from .options import check_report_options as check_report_options
from .output import write_comparison as write_comparison
from .output import write_report as write_report
from .registry import FigureFunction

accuracy_boxes: FigureFunction
bottlenecks: FigureFunction
budget: FigureFunction
caches: FigureFunction
calibration: FigureFunction
causes: FigureFunction
coefficients: FigureFunction
cost: FigureFunction
coverage: FigureFunction
embeddings: FigureFunction
error_by: FigureFunction
error_distribution: FigureFunction
error_size: FigureFunction
error_slices: FigureFunction
families: FigureFunction
importance: FigureFunction
kernel_gpu: FigureFunction
known_share: FigureFunction
leaderboard: FigureFunction
learning_curve: FigureFunction
loadings: FigureFunction
model_fold: FigureFunction
predicted_measured: FigureFunction
protocols: FigureFunction
roofline: FigureFunction
scree: FigureFunction
source_target: FigureFunction
steps: FigureFunction
sweep: FigureFunction
