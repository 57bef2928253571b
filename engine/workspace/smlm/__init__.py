"""The SMLM half in the workspace: fields, and what is decided about them and made from them."""
