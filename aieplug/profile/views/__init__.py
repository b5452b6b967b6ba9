"""A profile or an analysis, for people to read. The HTML report in `page` is made of these too.

table.py     a table and its kinds of cell
tables.py    the tables of a profile
text.py      those for a terminal
analysis.py  the loops of a build, or of two side by side, for a terminal
timeline.py  tracks through time, and those as a file for Perfetto
"""
