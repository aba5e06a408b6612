"""From a file's bytes to its cells, with a module for each format."""
