"""Real training frameworks under --local. They come from the `python` on PATH."""
