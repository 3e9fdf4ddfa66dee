"""Excel workbooks as their reader sees them, for books, rate tables and factor tables alike."""
