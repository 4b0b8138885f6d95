"""Tables in; models and result folders out."""
