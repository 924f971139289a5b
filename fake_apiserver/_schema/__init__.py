"""Schemas, and what follows from them: decoding, patches and field ownership."""
