"""Recognise and read the files that models are saved in."""
