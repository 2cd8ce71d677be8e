"""Values as the debugger spells them."""

from typing import Any

import numpy as np

UNSET = "unset"
_MOST_ITEMS = 16


def spell_value(value: Any) -> str:
    """Spells a number, a struct or an array, of which any part may be masked."""
    if value is np.ma.masked:
        return UNSET
    if (names := value.dtype.names) and not np.ndim(value):
        return "{" + ", ".join(f"{name}: {spell_value(value[name])}" for name in names) + "}"
    if np.ndim(value):
        items = [spell_value(item) for item in value[:_MOST_ITEMS]]
        return "[" + ", ".join(items + ["…"] * (len(value) > _MOST_ITEMS)) + "]"
    if isinstance(value, np.void):
        return "0x" + value.tobytes()[::-1].hex()
    return str(value).lower()
