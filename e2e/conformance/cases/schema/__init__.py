"""Cases about decoding, patches, field ownership and CRDs."""
