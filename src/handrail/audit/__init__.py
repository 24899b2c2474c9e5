"""The guards over recorded logs."""
