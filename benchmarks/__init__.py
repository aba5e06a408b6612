"""Speed, memory and accuracy beside scikit-learn. Run them with `make benchmark`."""
