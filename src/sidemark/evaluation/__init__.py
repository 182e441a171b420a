"""The `evaluate` job: predictions scored against a label table."""

DEFAULT_PICTURES = 60
"""How many errors are shown with pictures."""
DEFAULT_BOUND = 0.001
"""The wrong-side rate that a site is taken to aim for."""
DEFAULT_SAMPLE = 50
"""How many errors, and how many agreements, are drawn for review."""
DEFAULT_THRESHOLD = 0.5
"""The probability from which an outcome counts as present."""
