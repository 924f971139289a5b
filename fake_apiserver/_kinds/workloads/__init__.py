"""The kinds that keep long-running pods alive, and those that scale and protect them."""
