"""The files that make a design. One module reads and writes each format."""
