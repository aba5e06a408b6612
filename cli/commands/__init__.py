"""One module a command. Each defines `command` and the `PANEL` of the help that lists it."""
