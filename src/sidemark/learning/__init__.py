"""Learns a site's markers, views and codes from its own headers and its reviewers' decisions."""
