"""From a cell's text to its value: a number, an amount with a unit, a date or a label."""
