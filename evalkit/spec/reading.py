# MOVED
# ruff: noqa
from evalkit.spec.loader import Origin as Origin
from evalkit.spec.loader import SpecLike as SpecLike
from evalkit.spec.loader import read_spec as read_spec
from evalkit.spec.loader import validated as validated
