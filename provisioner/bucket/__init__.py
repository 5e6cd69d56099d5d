"""What the reconciler keeps in the fleet's bucket."""
