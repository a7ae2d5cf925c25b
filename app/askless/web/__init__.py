"""The pages for patients, clinicians and administrators."""
