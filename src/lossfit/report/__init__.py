"""Pictures and reports. Matplotlib is imported only when one is drawn."""
