"""What contnet says of a model: predictions, scores, summaries and figures."""
