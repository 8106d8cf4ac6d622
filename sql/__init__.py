"""The store's schema and views, and recipes for analysts."""
