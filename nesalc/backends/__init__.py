"""Ways to decide a query, behind the one `Backend` protocol."""
