"""Curated data sets: images from a folder or an archive, with one table of labels."""
