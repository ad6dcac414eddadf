"""Results and diagnostics as text, JSON, JUnit XML and HTML."""
