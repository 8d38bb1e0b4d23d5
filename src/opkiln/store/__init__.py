"""The cache: downloads by hash, and folders made from them that appear whole or not at all."""
