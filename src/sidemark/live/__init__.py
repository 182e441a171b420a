"""The service that checks exams as they arrive."""
