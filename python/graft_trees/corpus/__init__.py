"""Stores trees in Parquet. Only `corpus.py` can be imported without pyarrow."""
