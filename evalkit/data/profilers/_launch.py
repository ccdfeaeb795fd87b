# MOVED
# ruff: noqa
from evalkit.data.profilers._export import GIB as GIB
from evalkit.data.profilers._export import Labels as Labels
from evalkit.data.profilers._export import LaunchBatch as LaunchBatch
from evalkit.data.profilers._export import LaunchShape as LaunchShape
from evalkit.data.profilers._export import ProfiledLaunch as ProfiledLaunch
from evalkit.data.profilers._export import ReportedGpu as ReportedGpu
from evalkit.data.profilers._export import US_PER_S as US_PER_S
from evalkit.data.profilers._export import grid_in_blocks as grid_in_blocks
from evalkit.data.profilers._export import sides as sides
