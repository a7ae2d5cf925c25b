"""Forms: the base class and its controls, and a module for each complex form."""
