"""The tensor IR: frozen data that compares by content."""
