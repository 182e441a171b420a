"""Alembic environment: one file in `versions` for each change to the schema."""
