"""Services, and the kinds that route traffic to them."""
