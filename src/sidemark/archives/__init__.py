"""Places that hold images."""
