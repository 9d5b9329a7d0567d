"""The two marks of the `"parents"` format."""

ROOT = -1
"""In the `"parents"` format, the parent of a root."""
PAD = -2
"""In the `"parents"` format, the parent of a row that is padding."""
