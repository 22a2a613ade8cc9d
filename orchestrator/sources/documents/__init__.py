"""PDF, Word, PowerPoint, HTML and image files as text and pictures. Only `child.py` loads the parsers."""
