"""Bytes wherever they lie: files and buffers, listing, atomic writes, and the cache folder."""
