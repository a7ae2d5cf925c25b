"""Language tags, and the phrases that Askless itself shows to patients."""
