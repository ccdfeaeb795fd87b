"""Score the predictions, rank the models, and write and read the run folder."""
