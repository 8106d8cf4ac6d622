"""The methods, with one module for each family of them."""
