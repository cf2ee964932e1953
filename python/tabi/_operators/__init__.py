"""The half of an operator that must be in Python: its shapes while a framework traces, and more.

A library's wheel has a copy of this package, so it imports nothing else of tabi's.
"""
