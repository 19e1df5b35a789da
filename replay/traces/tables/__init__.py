"""Reads text in rows and columns: its layout, headings, numbers and dates."""
