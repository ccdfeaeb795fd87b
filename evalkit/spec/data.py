# MOVED
# ruff: noqa
from evalkit.spec.schema import ColumnSpec as ColumnSpec
from evalkit.spec.schema import DataSpec as DataSpec
from evalkit.spec.schema import FrameSource as FrameSource
from evalkit.spec.schema import Role as Role
from evalkit.spec.schema import WideSpec as WideSpec
