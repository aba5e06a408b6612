"""`python -m contnet`, which is the `contnet` command."""

from pkgutil import resolve_name

if __name__ == "__main__":
    resolve_name("contnet.cli.main:main")()
