"""Named models in a folder or on S3: versions that never change, and aliases that point at them."""
