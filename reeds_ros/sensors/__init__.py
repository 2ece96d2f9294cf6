"""One module for each device's wire format: bytes in and values out."""
