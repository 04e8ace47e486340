"""Makes the pages of docs/reference from the headers' comments and the package's docstrings."""
