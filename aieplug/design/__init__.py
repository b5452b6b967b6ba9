"""Designs built here."""
