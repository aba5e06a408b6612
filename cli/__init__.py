"""The command line. Its flags and output are public; its Python names are not."""
