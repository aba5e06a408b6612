"""Estimators, preprocessing and the model file. Import the public names from `contnet`."""
