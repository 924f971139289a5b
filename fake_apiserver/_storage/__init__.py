"""Revisions of objects, and watches on them."""
