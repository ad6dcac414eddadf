"""Running instances: loading, workers, deadlines, shared work, vacuity and the cache."""
