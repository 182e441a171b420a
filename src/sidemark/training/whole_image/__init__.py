"""Trains networks that see the whole image: the side classifier and the multi-outcome one."""
