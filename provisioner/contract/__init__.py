"""What `fleet`, the reconciler, Terraform and the workers agree on. It needs only the standard library.

Running workers and stored objects outlive an upgrade, so a change of meaning needs a new format. A reader
ignores keys that it does not know, and a message without `format` has format 1.
"""
