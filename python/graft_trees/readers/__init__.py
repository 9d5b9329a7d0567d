"""Turns programs, treebanks, query plans and nested objects into trees."""
