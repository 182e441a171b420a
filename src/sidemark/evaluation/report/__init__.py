"""The report and the review page: single files that load nothing and run no script."""
