"""scikit-learn's interface to the models. Import the estimators from `contnet`."""
