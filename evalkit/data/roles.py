# MOVED
# ruff: noqa
from evalkit.data.columns import shape_roles as shape_roles
from evalkit.data.columns import strictest as strictest
from evalkit.data.columns import assign_roles as assign_roles
