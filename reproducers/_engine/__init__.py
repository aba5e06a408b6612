"""What every experiment shares: configs, cells, result folders and checks."""
