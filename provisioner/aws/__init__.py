"""AWS's services, one module for each, and the connection to them."""
