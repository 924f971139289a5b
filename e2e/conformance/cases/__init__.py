"""The cases, one package per area. An area's `index.py` lists its files."""
