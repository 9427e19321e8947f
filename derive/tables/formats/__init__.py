"""Tables in files: delimited text, xlsx and Parquet."""
