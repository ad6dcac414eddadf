"""Optional passes over a query. Each is handed the backend that it wraps."""
