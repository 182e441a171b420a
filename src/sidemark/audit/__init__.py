"""Reading images, auditing a folder, and telling what was found."""
