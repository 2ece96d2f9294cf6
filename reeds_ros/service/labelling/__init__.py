"""The server's side of the annotation tool."""
