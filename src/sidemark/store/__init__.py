"""The database, and the files that hold patient data beside it."""
