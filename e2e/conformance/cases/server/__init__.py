"""Cases about reads, watches, deletion and HTTP itself."""
