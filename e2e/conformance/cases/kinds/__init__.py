"""Cases about defaults and validation of the built-in kinds."""
