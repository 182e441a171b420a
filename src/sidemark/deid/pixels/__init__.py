"""Blanks burnt-in text and keeps the side letter. `cleaner.PixelCleaner` is the way in."""
