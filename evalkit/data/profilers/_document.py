# MOVED
# ruff: noqa
from evalkit.data.profilers._json import Document as Document
from evalkit.data.profilers._json import is_json as is_json
from evalkit.data.profilers._json import mapping as mapping
from evalkit.data.profilers._json import number as number
from evalkit.data.profilers._json import quantity as quantity
from evalkit.data.profilers._json import sequence as sequence
from evalkit.data.profilers._json import text as text
