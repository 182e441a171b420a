"""The HTML report: one file that needs no network and runs no script."""

DEFAULT_PICTURES = 300
"""How many conflicts are shown with pictures."""
