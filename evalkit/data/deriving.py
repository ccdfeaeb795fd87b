# MOVED
# ruff: noqa
from evalkit.data.derived import inputs_of as inputs_of
from evalkit.data.derived import parse_formulas as parse_formulas
from evalkit.data.derived import with_derived as with_derived
from evalkit.data.derived import with_implied as with_implied
from evalkit.data.derived import derived_roles as derived_roles
