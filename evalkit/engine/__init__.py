"""Planning the fits, caching them, and running them."""
