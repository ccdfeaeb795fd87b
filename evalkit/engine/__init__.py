"""Plan a spec's fits, take them from the cache, and run the rest in worker processes."""
