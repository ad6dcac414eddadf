"""From the tensor IR to constraints on single neurons."""
