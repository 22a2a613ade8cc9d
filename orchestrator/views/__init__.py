"""What the front ends show, worked out once as plain data. Nothing here knows where it is drawn."""
