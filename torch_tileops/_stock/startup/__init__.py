"""`run` puts this folder on PYTHONPATH, so that every Python process begins with its module."""
