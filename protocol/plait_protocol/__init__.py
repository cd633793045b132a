"""What Plait stores and says."""
