"""What makes the cache under work/ trustworthy: the hashes in its keys, its shards and its lock."""
