"""The program that runs for the life of a machine: it acts on its inbox in S3, and keeps its reports there.

It needs only Python 3.9 and its standard library, and `keys` and `messages` of provisioner.contract.
"""
