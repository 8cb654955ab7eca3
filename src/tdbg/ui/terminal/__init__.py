"""The full-screen UI, on Textual. Only `ui.interactive` imports it, and only to open it."""
