"""The demo and the doctor: real runs against a scripted model."""
