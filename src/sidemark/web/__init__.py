"""The review site and its API: parse a request, call one job, present. No rules."""
