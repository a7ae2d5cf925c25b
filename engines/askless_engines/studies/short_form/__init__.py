"""The `short_form` study: item selection as in the Early Psychosis Screener paper."""
