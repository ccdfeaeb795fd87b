"""The rule of thumb and a physical model, with learned corrections. See docs/hybrid.md."""
