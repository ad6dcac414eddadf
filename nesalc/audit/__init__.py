"""The auditor: it checks a certificate that no input satisfies a formula. docs/certificates.md is its specification.

It does no search, and shares nothing with the engine but the IR's data and constructors. Read it from `check.py`.
"""
