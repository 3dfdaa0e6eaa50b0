"""What builds the manual: its MkDocs hooks and its pictures."""
