# MOVED
# ruff: noqa
from evalkit.advice.default_spec import default_spec as default_spec
from evalkit.advice.default_spec import is_data_file as is_data_file
