"""Output folders: the files of each case, the record of what they came from, and the table of results."""
