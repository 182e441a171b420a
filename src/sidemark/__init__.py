"""Sidemark reads the L/R marker on radiographs and audits laterality in DICOM archives."""
