"""A physical model with learned corrections. docs/hybrid.md describes it."""

from evalkit.models.hybrid.model import Hybrid

MODEL = Hybrid
