"""A fleet's machines in AWS: what is running, what each reports, and starting and ending them."""
