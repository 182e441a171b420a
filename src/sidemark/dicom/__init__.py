"""DICOM and picture files: pixels to an image, header to facts."""
