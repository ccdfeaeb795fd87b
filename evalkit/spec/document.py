# MOVED
# ruff: noqa
from evalkit.spec.loader import read_document as read_document
