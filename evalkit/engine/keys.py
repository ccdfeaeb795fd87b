# MOVED
# ruff: noqa
from evalkit._support.fingerprint import LIBRARIES as LIBRARIES
