"""Models: the contract, the built-in ones, and building one from its entry in a spec."""
