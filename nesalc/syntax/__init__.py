"""NeSAL text to trees with source places, and back."""
