"""Reviewing by eye: the worklist, a study with its pictures, decisions, and labels from them."""
