"""Sides, witnesses, verdicts and votes: pure functions on frozen dataclasses."""
