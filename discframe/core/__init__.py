"""The abstract classes, and the records that pass between them."""
