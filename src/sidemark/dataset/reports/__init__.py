"""Takes fracture labels from the reports that `deid` has released."""
