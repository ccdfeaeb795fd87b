"""Drawing code that several figures share."""
