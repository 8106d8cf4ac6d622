"""Attribute-disclosure risk: the work behind `audit`."""
