# MOVED
# ruff: noqa
from evalkit.data.timeline import with_names as with_names
