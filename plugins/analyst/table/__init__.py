"""Reads a table as people save it. The plugin sends these modules to the sandbox."""
