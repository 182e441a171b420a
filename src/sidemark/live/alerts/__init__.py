"""Telling a technologist of a wrong or missing marker: raised in the database, then sent."""
