"""The files that ship beside the code."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent.parent
# A wheel has them inside the package; a checkout has them next to it.
_ROOT = _PACKAGE if (_PACKAGE / "stdlib").is_dir() else _PACKAGE.parent

GRAMMAR = _ROOT / "grammar" / "nesal.lark"
STANDARD_LIBRARY = _ROOT / "stdlib"
