"""Building blocks that know nothing of any kind of object."""
