"""What all formats share: `binary`, `hex_text` and `metadata` readers, `limits`, and `output`."""
