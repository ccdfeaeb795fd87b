"""A physical model with learned corrections. docs/hybrid.md describes it."""
