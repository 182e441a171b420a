"""Correcting a label table: reviewers' answers, how far they agree, and writing what stands."""
