"""What the reader can answer for one candidate."""

from typing import Final

NO_LETTER: Final = "none"
LETTERS: Final = (NO_LETTER, "L", "R", "D", "I", "E", "G", "S", "DX", "SIN")
"""A word such as RIGHT or Izq counts as its first letter."""
