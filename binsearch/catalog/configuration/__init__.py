"""A catalog's stored settings, as each opener finds, follows and changes them."""
