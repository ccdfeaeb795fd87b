# MOVED
# ruff: noqa
from evalkit._support.output_folder import check_replaceable as check_replaceable
from evalkit._support.output_folder import checksums as checksums
from evalkit._support.output_folder import folder_lock as folder_lock
from evalkit._support.output_folder import replacing as replacing
