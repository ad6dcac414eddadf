"""Walks over the IR that ask each operator what it is: values, intervals, rewrites and normal forms."""
