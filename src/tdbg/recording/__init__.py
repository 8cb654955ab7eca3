"""The versioned format on disk: its writer and its reader."""
