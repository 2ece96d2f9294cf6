"""Labels of objects: made by a program, corrected by people, and published as truth."""
