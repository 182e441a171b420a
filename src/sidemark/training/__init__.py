"""Builds model folders from a label table. The only package that imports PyTorch."""
