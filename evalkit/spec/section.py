# MOVED
# ruff: noqa
from evalkit.spec.schema import as_json as as_json
from evalkit.spec.schema import as_list as as_list
from evalkit.spec.schema import Section as Section
from evalkit.spec.schema import Names as Names
