"""Free-text descriptions, in six languages, to a body part and a side."""
