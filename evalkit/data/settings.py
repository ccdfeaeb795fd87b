# MOVED
# ruff: noqa
from evalkit.data.repeats import with_settings_in_config as with_settings_in_config
