"""The Python interface: `build`, `open` and `render`. It joins the steps, and imports each only when it runs."""
