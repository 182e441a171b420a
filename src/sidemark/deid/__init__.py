"""De-identification of radiographs and their reports, keeping the time line and the side."""
