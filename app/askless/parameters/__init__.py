"""Request fields as parameters, shared by the forms and the command line."""
