"""Registered EHRs, and the SMART client that calls them."""
